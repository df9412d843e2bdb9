package report

import (
	"io"
	"strings"
	"testing"
)

func TestNoFormatCarriesControlsOrFormulas(t *testing.T) {
	const controls = "\x1b\x7f\u009b\u202e"
	r := Report{Target: controls, Results: []Result{resultOf(Settings{Layer: "broker", Backend: "=1+1", Payload: controls}, 10, 20)}}
	for format, write := range map[string]func(io.Writer) error{"text": r.WriteText, "HTML": r.WriteHTML, "CSV": r.WriteCSV, "JSON": r.WriteJSON} {
		var out strings.Builder
		must(t, write(&out))
		if strings.ContainsAny(out.String(), controls) || !strings.Contains(out.String(), `\u001b\u007f\u009b\u202e`) {
			t.Errorf("the %s does not spell out the controls", format)
		}
		if format == "CSV" && !strings.Contains(out.String(), ",'=1+1,") {
			t.Errorf("a cell is a formula: %q", &out)
		}
	}
}
