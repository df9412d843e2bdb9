package report

import (
	"bytes"
	"image/color"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/base/escape"
)

const (
	chartWidth  = 800
	legendWidth = 110
	// leastValue keeps a logarithmic axis above zero.
	leastValue = 1e-4
)

var (
	typeface = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 10}
	// These are Okabe and Ito's colours, which the colour-blind can tell apart.
	blue, orange = color.RGBA{0, 114, 178, 255}, color.RGBA{230, 159, 0, 255}
	red          = color.RGBA{213, 94, 0, 255}
	palette      = []color.Color{
		color.Black, blue, color.RGBA{86, 180, 233, 255}, color.RGBA{0, 158, 115, 255},
		orange, red, color.RGBA{204, 121, 167, 255},
	}
)

// A chart is panels side by side.
type chart struct {
	title, caption string
	height         vg.Length
	panels         []*plot.Plot
	legend         *plot.Legend
}

func lineChart(title, caption string, curves []curve, panels ...*plot.Plot) chart {
	legend := plot.NewLegend()
	legend.TextStyle.Font, legend.Top, legend.Left, legend.Padding = typeface, true, true, 4
	for i, c := range curves {
		line, glyph := styles(i)
		legend.Add(c.name, &plotter.Line{LineStyle: line}, &plotter.Scatter{GlyphStyle: glyph})
	}
	return chart{title, caption, 250, panels, &legend}
}

func (c chart) svg() ([]byte, error) {
	canvas := vgsvg.New(chartWidth, c.height)
	area := draw.New(canvas)
	area.FillPolygon(color.White, []vg.Point{{}, {X: chartWidth}, area.Max, {Y: c.height}})
	if c.legend != nil {
		c.legend.Draw(draw.Crop(area, chartWidth-legendWidth, 0, 0, -8))
		area = draw.Crop(area, 0, -legendWidth, 0, 0)
	}
	tiles := draw.Tiles{Rows: 1, Cols: len(c.panels), PadX: 20, PadTop: 6, PadRight: 14, PadBottom: 4, PadLeft: 4}
	for i, p := range c.panels {
		p.Draw(tiles.At(area, i, 0))
	}
	var out bytes.Buffer
	_, err := canvas.WriteTo(escape.NewWriter(&out))
	return out.Bytes(), err
}

func newPanel(title, x, y string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title, x, y
	p.Title.TextStyle.Font, p.X.Label.TextStyle.Font, p.Y.Label.TextStyle.Font = typeface, typeface, typeface
	p.X.Tick.Label.Font, p.Y.Tick.Label.Font = typeface, typeface
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	p.Add(grid)
	return p
}

// bars draws the rates from the top down, each with its range.
func bars(title string, names []string, results []Result) (*plot.Plot, error) {
	p := newPanel(title, "", "")
	for i, x := range results {
		bar, err := plotter.NewBarChart(plotter.Values{x.MessagesPerSec}, 13)
		if err != nil {
			return nil, err
		}
		row := float64(len(results) - 1 - i)
		bar.Horizontal, bar.XMin, bar.Color, bar.LineStyle.Width = true, row, policyColour(x), 0
		p.Add(bar, &plotter.Line{XYs: plotter.XYs{{X: slices.Min(x.RateByRun), Y: row}, {X: slices.Max(x.RateByRun), Y: row}}, LineStyle: plotter.DefaultLineStyle})
	}
	nameRows(p, names)
	p.Title.Padding = 8
	fromZero(&p.X)
	return p, nil
}

// nameRows goes from the top down. It leaves room for a browser that lacks the font, and takes a wider one.
func nameRows(p *plot.Plot, names []string) {
	const wider = 0.15
	names = slices.Clone(names)
	slices.Reverse(names)
	p.NominalY(names...)
	for _, name := range names {
		p.Y.Padding = max(p.Y.Padding, wider*p.Y.Tick.Label.Width(name))
	}
}

func policyColour(x Result) color.Color {
	if x.Flush != "" && !flush.Mode(x.Flush).Durable() {
		return orange
	}
	return blue
}

// ranges draws p99 from the top down, each as a dot on its range. Unlike bars, they suit a logarithmic axis.
func ranges(names []string, results []Result) *plot.Plot {
	p := newPanel("", "p99, ms", "")
	for i, x := range results {
		at := func(millis float64) plotter.XY {
			return plotter.XY{X: max(millis, leastValue), Y: float64(len(results) - 1 - i)}
		}
		p.Add(
			&plotter.Line{XYs: plotter.XYs{at(slices.Min(x.P99ByRun)), at(slices.Max(x.P99ByRun))}, LineStyle: draw.LineStyle{Color: policyColour(x), Width: 1.5}},
			&plotter.Scatter{XYs: plotter.XYs{at(x.P99ByRun.median())}, GlyphStyle: draw.GlyphStyle{Color: policyColour(x), Radius: 4, Shape: draw.CircleGlyph{}}})
	}
	nameRows(p, names)
	return p
}

func boundLine(from, to plotter.XY) *plotter.Line {
	return &plotter.Line{XYs: plotter.XYs{from, to}, LineStyle: draw.LineStyle{Color: red, Width: 1.5, Dashes: []vg.Length{5, 3}}}
}

func styles(i int) (draw.LineStyle, draw.GlyphStyle) {
	ink := palette[i%len(palette)]
	return draw.LineStyle{Color: ink, Width: 1.5}, draw.GlyphStyle{Color: ink, Radius: 2.5, Shape: plotutil.Shape(i)}
}

func lines(curves []curve, x, y string, pointsOf func(curve) plotter.XYs) (*plot.Plot, error) {
	p := newPanel("", x, y)
	for i, c := range curves {
		points := pointsOf(c)
		for j := range points {
			points[j] = plotter.XY{X: max(points[j].X, leastValue), Y: max(points[j].Y, leastValue)}
		}
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			return p, err
		}
		line.LineStyle, marks.GlyphStyle = styles(i)
		p.Add(line)
		if len(points) <= 60 {
			p.Add(marks)
		}
	}
	return p, nil
}

func tick(value float64) plot.Tick {
	if value < 1000 {
		return plot.Tick{Value: value, Label: humanize.FtoaWithDigits(value, 4)}
	}
	return plot.Tick{Value: value, Label: strings.ReplaceAll(humanize.SIWithDigits(value, 2, ""), " ", "")}
}

// evenTicks gives about four, at steps of 1, 2 or 5 times a power of ten.
func evenTicks(low, high, leastStep float64) (ticks []plot.Tick) {
	step := max(leastStep, roundValues((high-low)/5, 3*(high-low))[0])
	for n := math.Ceil(low / step); n*step <= high; n++ {
		ticks = append(ticks, tick(n*step))
	}
	return ticks
}

func wholeTicks(low, high float64) []plot.Tick { return evenTicks(low, high, 1) }

// roundValues are the numbers in a range that are 1, 2 or 5 times a power of ten.
func roundValues(low, high float64) (values []float64) {
	for power := int(math.Floor(math.Log10(low))); math.Pow10(power) <= high; power++ {
		for _, digit := range []float64{1, 2, 5} {
			if value := digit * math.Pow10(power); value >= low && value <= high {
				values = append(values, value)
			}
		}
	}
	return values
}

// fillEmpty gives an axis without points a range, since the search for ticks would not end without one.
func fillEmpty(axis *plot.Axis) {
	if axis.Min > axis.Max {
		axis.Min, axis.Max = 1, 1
	}
}

func fromZero(axis *plot.Axis) {
	fillEmpty(axis)
	axis.Min, axis.Max = 0, 1.05*axis.Max
	axis.Tick.Marker = plot.TickerFunc(func(low, high float64) []plot.Tick { return evenTicks(low, high, 0) })
}

func logarithmic(axis *plot.Axis) {
	fillEmpty(axis)
	axis.Min, axis.Max, axis.Scale = axis.Min/1.6, axis.Max*1.6, plot.LogScale{}
	axis.Tick.Marker = plot.TickerFunc(func(low, high float64) (ticks []plot.Tick) {
		for _, value := range roundValues(low, high) {
			ticks = append(ticks, tick(value))
		}
		return ticks
	})
}
