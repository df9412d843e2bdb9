package escape

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
)

func TestALineHasOnlyGraphicCharacters(t *testing.T) {
	for text, want := range map[string]string{
		`say "你好" \n`:     `say "你好" \n`,
		"a\r\n\tb":        `a\u000d\u000a\u0009b`,
		"\x1b\x7f\u009b":  `\u001b\u007f\u009b`,
		"\u202e\u2028":    `\u202e\u2028`,
		"\U000e0041 \x9b": `\udb40\udc41 ` + "\ufffd",
	} {
		if got := Line(text); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestAWriterGivesTheSameWhereverWritesEnd(t *testing.T) {
	const text, want = "中\u009b\t😀\u202e\xe4\r\n", `中\u009b` + "\t😀" + `\u202e` + "\ufffd" + `\u000d` + "\n"
	for size := 1; size <= len(text); size++ {
		var got strings.Builder
		w := NewWriter(&got)
		for rest := text; rest != ""; {
			n, err := w.Write([]byte(rest[:min(size, len(rest))]))
			harness.Must(t, err)
			rest = rest[n:]
		}
		if got.String() != want {
			t.Errorf("in writes of %d bytes: got %q, want %q", size, &got, want)
		}
	}
}

func TestJSONKeepsItsValues(t *testing.T) {
	const value = "\\\u009b\x7f\u202e\U000e0041👩\u200d💻"
	var encoded strings.Builder
	harness.Must(t, json.NewEncoder(NewWriter(&encoded)).Encode(value))
	var decoded string
	harness.Must(t, json.Unmarshal([]byte(encoded.String()), &decoded))
	if line := strings.TrimSpace(encoded.String()); decoded != value || Line(line) != line {
		t.Errorf("got %q from %q", decoded, line)
	}
}

func TestBodiesCannotCommandATerminal(t *testing.T) {
	for body, want := range map[string]string{`say "你好"`: `say "你好"`, "a\nb": `"a\nb"`, "\x1b[2J": `"\x1b[2J"`, "\xff": `"\xff"`} {
		if got := Quote(body); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
