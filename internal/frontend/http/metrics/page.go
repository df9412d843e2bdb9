package metrics

import (
	"slices"

	dto "github.com/prometheus/client_model/go"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/broker/stats"
)

// maxSeries bounds each metric, and with it a page's memory.
const maxSeries = 20_000

// labels are shared among series, and never changed.
type labels []*dto.LabelPair

// with adds pairs of name and value.
func (l labels) with(pairs ...string) labels {
	all := append(make(labels, 0, len(l)+len(pairs)/2), l...)
	for pair := range slices.Chunk(pairs, 2) {
		all = append(all, &dto.LabelPair{Name: new(pair[0]), Value: new(escape.Line(pair[1]))})
	}
	return all
}

// A page is one scrape. It builds Prometheus's model itself: a Registry would copy, hash
// and sort the labels of every series, to find duplicates that tables cannot have.
type page struct {
	common   labels
	families []*family
}

func newPage(pairs ...string) *page { return &page{common: labels(nil).with(pairs...)} }

type family struct {
	dto.MetricFamily
	omitted int64
}

func (p *page) family(kind dto.MetricType, name, help string) *family {
	f := &family{MetricFamily: dto.MetricFamily{Name: &name, Help: &help, Type: &kind}}
	p.families = append(p.families, f)
	return f
}

func (p *page) gauge(name, help string) *family { return p.family(dto.MetricType_GAUGE, name, help) }
func (p *page) counter(name, help string) *family {
	return p.family(dto.MetricType_COUNTER, name, help)
}

func (f *family) admits() bool {
	if len(f.Metric) < maxSeries {
		return true
	}
	f.omitted++
	return false
}

func (f *family) add(value int64, l labels) {
	switch {
	case !f.admits():
	case f.GetType() == dto.MetricType_COUNTER:
		f.Metric = append(f.Metric, &dto.Metric{Label: l, Counter: &dto.Counter{Value: new(float64(value))}})
	default:
		f.Metric = append(f.Metric, &dto.Metric{Label: l, Gauge: &dto.Gauge{Value: new(float64(value))}})
	}
}

type histogram struct {
	family *family
	bounds []float64
	unit   float64
}

// histogram shows values in multiples of unit.
func (p *page) histogram(name, help string, bounds stats.Bounds, unit float64) histogram {
	h := histogram{family: p.family(dto.MetricType_HISTOGRAM, name, help), unit: unit}
	for _, bound := range bounds {
		h.bounds = append(h.bounds, float64(bound)/unit)
	}
	return h
}

func (h histogram) add(counted *stats.Histogram, l labels) {
	if !h.family.admits() {
		return
	}
	shown := &dto.Histogram{SampleSum: new(float64(counted.Sum.Load()) / h.unit), Bucket: make([]*dto.Bucket, len(h.bounds))}
	var count uint64
	for i := range h.bounds {
		count += uint64(counted.Counts[i].Load())
		shown.Bucket[i] = &dto.Bucket{UpperBound: &h.bounds[i], CumulativeCount: new(count)}
	}
	shown.SampleCount = new(count + uint64(counted.Counts[len(h.bounds)].Load()))
	h.family.Metric = append(h.family.Metric, &dto.Metric{Label: l, Histogram: shown})
}

func (p *page) finish() (shown []*dto.MetricFamily) {
	var omitted int64
	for _, f := range p.families {
		omitted += f.omitted
	}
	p.gauge("uringmq_omitted_series", "Series left off this page, because their metric has too many.").add(omitted, p.common)
	for _, f := range p.families {
		if len(f.Metric) > 0 {
			shown = append(shown, &f.MetricFamily)
		}
	}
	return shown
}
