package report

import (
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/tools/doctor"
)

//go:embed page.html
var pageSource string

type page struct {
	*Report
	Headline string
	Tables   []table
	Remarks  []string
	Charts   []image
	Findings []doctor.Finding
}

type image struct {
	Title, Caption string
	Source         template.URL
}

// WriteHTML writes a report that has results as one page, which needs no other file and no script.
func (r *Report) WriteHTML(w io.Writer) error {
	layout, err := template.New("page").Parse(pageSource)
	if err != nil {
		return err
	}
	p := page{Report: r, Headline: r.headline(), Tables: r.tables(), Remarks: r.remarks(), Findings: r.Host.Findings()}
	charts, err := r.charts()
	if err != nil {
		return err
	}
	for _, c := range charts {
		svg, err := c.svg()
		if err != nil {
			return err
		}
		p.Charts = append(p.Charts, image{c.title, c.caption, template.URL("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(svg))})
	}
	return layout.Execute(escape.NewWriter(w), p)
}
