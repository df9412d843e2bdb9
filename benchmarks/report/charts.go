package report

import (
	"errors"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
)

// A curve is one layer or policy under rising load.
type curve struct {
	name    string
	results []Result
}

// top is the result under the highest load.
func (c curve) top() Result { return slices.MaxFunc(c.results, compareLoads) }

func (r *Report) curves() (curves []curve) {
	for _, x := range r.Results {
		name := x.Layer
		if len(r.Policies) > 0 {
			base := r.base()
			if name, base.InFlight = x.Policy, x.InFlight; x.beside(base, policyWord) != name {
				continue
			}
		}
		i := slices.IndexFunc(curves, func(c curve) bool { return c.name == name })
		if i < 0 {
			i, curves = len(curves), append(curves, curve{name: name})
		}
		curves[i].results = append(curves[i].results, x)
	}
	for _, c := range curves {
		slices.SortStableFunc(c.results, compareLoads)
	}
	return curves
}

func (r *Report) charts() (charts []chart, err error) {
	add := func(c chart, chartErr error) { charts, err = append(charts, c), errors.Join(err, chartErr) }
	curves, fixedRates := r.curves(), r.fixedRates()
	if len(r.Policies) == 0 && len(fixedRates) > 1 {
		add(latencyChart(fixedRates, r.Goal.MaxP99))
	}
	if r.Goal.Rate > 0 {
		add(r.policyLatencyChart(), nil)
	} else {
		add(r.rateChart(curves))
	}
	add(percentileChart(curves))
	if r.Goal.Rate == 0 {
		add(loadChart(curves))
	}
	add(seriesChart(curves))
	return charts, err
}

// latencyChart takes one layer's results by rising rate.
func latencyChart(results []Result, maxP99 float64) (chart, error) {
	curves := []curve{{"p50", results}, {"p99", results}, {"p99.9", results}}
	p, err := lines(curves, "messages a second, offered", "ms", func(c curve) (points plotter.XYs) {
		for _, x := range c.results {
			points = append(points, plotter.XY{X: x.Rate, Y: x.values()[slices.Index(latencyNames, c.name)]})
		}
		return points
	})
	p99Style, _ := styles(1)
	p99Style.Width = 0.75
	for _, x := range results {
		p.Add(&plotter.Line{XYs: plotter.XYs{{X: x.Rate, Y: max(slices.Min(x.P99ByRun), leastValue)}, {X: x.Rate, Y: slices.Max(x.P99ByRun)}}, LineStyle: p99Style})
	}
	caption := "Of the " + results[0].Layer + ", from when each send was due: the median run, and a line over all the runs' p99."
	if maxP99 > 0 {
		p.Add(boundLine(plotter.XY{X: results[0].Rate, Y: maxP99}, plotter.XY{X: results[len(results)-1].Rate, Y: maxP99}))
		caption += boundCaption
	}
	logarithmic(&p.X)
	logarithmic(&p.Y)
	return lineChart("Latency against rate", caption, curves, p), err
}

const (
	boundCaption  = " The dashed line is the bound on p99."
	colourCaption = " Blue policies are durable; orange ones are not."
)

func (r *Report) policyLatencyChart() chart {
	var names []string
	var runs []Result
	for _, c := range r.candidates() {
		names, runs = append(names, c.String()), append(runs, *c.Result)
	}
	c := chart{title: "p99 by policy and backend", caption: "The median run at " + count(r.Goal.Rate) + " msg/s, and a line over all the runs." + colourCaption, height: barsHeight(len(names))}
	p := ranges(names, runs)
	if r.Goal.MaxP99 > 0 {
		p.Add(boundLine(plotter.XY{X: r.Goal.MaxP99, Y: -0.5}, plotter.XY{X: r.Goal.MaxP99, Y: float64(len(names)) - 0.5}))
		c.caption += boundCaption
	}
	logarithmic(&p.X)
	c.panels = []*plot.Plot{p}
	return c
}

func barsHeight(bars int) vg.Length { return vg.Length(60 + 22*bars) }

func (r *Report) rateChart(curves []curve) (chart, error) {
	const caption = "Messages a second: the median run, and a line from the slowest to the fastest."
	if len(r.Policies) == 0 {
		names, _ := labels(r.Results, layerWord)
		p, err := bars("", names, r.Results)
		return chart{title: "Rate", caption: caption, height: barsHeight(len(names)), panels: []*plot.Plot{p}}, err
	}
	c := chart{title: "Rate by policy", caption: caption + colourCaption, height: barsHeight(len(curves))}
	for i, load := range r.loads() {
		var names []string
		var results []Result
		for _, policy := range curves {
			if i < len(policy.results) {
				names, results = append(names, policy.name), append(results, policy.results[i])
			}
		}
		p, err := bars(count(load)+" in flight", names, results)
		if err != nil {
			return c, err
		}
		c.panels = append(c.panels, p)
	}
	return c, nil
}

func percentileChart(curves []curve) (chart, error) {
	p, err := lines(curves, "", "ms", func(c curve) (points plotter.XYs) {
		for i, millis := range c.top().values() {
			points = append(points, plotter.XY{X: float64(i), Y: millis})
		}
		return points
	})
	p.NominalX(latencyNames...)
	p.X.Min = -0.1
	logarithmic(&p.Y)
	return lineChart("Latency percentiles", "At the highest load, from the intended send to its acknowledgement, or of a read where nothing is sent.", curves, p), err
}

func loadChart(curves []curve) (chart, error) {
	p, err := lines(curves, "messages a second", "p99, ms", func(c curve) (points plotter.XYs) {
		for _, x := range c.results {
			points = append(points, plotter.XY{X: x.MessagesPerSec, Y: x.P99})
		}
		return points
	})
	logarithmic(&p.X)
	logarithmic(&p.Y)
	caption := "One point for each load. Lower and further right is better."
	if len(curves[0].results) == 1 {
		caption += " --max-p99, or a list for --rate or --inflight, draws a curve."
	}
	return lineChart("Latency against load", caption, curves, p), err
}

func seriesChart(curves []curve) (chart, error) {
	over := func(label string, value func(Second) float64) (*plot.Plot, error) {
		return lines(curves, "seconds measured", label, func(c curve) (points plotter.XYs) {
			for i, second := range c.top().Series {
				points = append(points, plotter.XY{X: float64(i + 1), Y: value(second)})
			}
			return points
		})
	}
	rate, rateErr := over("messages a second", func(s Second) float64 { return s.MessagesPerSec })
	worst, worstErr := over("p99, ms", func(s Second) float64 { return s.P99 })
	rate.X.Tick.Marker, worst.X.Tick.Marker = plot.TickerFunc(wholeTicks), plot.TickerFunc(wholeTicks)
	fromZero(&rate.Y)
	logarithmic(&worst.Y)
	return lineChart("Second by second", "At the highest load, with the repeats one after another.", curves, rate, worst), errors.Join(rateErr, worstErr)
}
