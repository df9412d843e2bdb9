package console

import (
	"bytes"
	"compress/zlib"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/record"
)

func TestBodiesBecomeBoundedText(t *testing.T) {
	deflated := func(text string) string {
		var compressed bytes.Buffer
		w := zlib.NewWriter(&compressed)
		_, _ = w.Write([]byte(text))
		_ = w.Close()
		return compressed.String()
	}
	for name, c := range map[string]struct {
		stored                    string
		sysFlag                   int32
		begins                    string
		shown                     int
		isBinary, isCut, hasError bool
	}{
		"empty":              {},
		"controls":           {stored: "a\x1b[2J\u202eb\r\n\t<i>", begins: `a\u001b[2J\u202eb\u000d` + "\n\t<i>", shown: 15},
		"at the limit":       {stored: strings.Repeat("x", maxTextBytes), begins: "xx", shown: maxTextBytes},
		"cut in a character": {stored: strings.Repeat("消", maxTextBytes), begins: "消消", shown: maxTextBytes - 1, isCut: true},
		"binary":             {stored: "\xff\x00ab", begins: "00000000  ff 00 61 62", shown: 4, isBinary: true},
		"long and binary":    {stored: strings.Repeat("\x80", 1<<20), begins: "00000000  80", shown: maxBinaryBytes, isBinary: true, isCut: true},
		"compressed":         {stored: deflated("hello"), sysFlag: record.FlagCompressed, begins: "hello", shown: 5},
		"compressed, large":  {stored: deflated(strings.Repeat("x", 1<<20)), sysFlag: record.FlagCompressed, begins: "xx", shown: maxTextBytes, isCut: true},
		"wrongly flagged":    {stored: "plain", sysFlag: record.FlagCompressed, begins: "plain", shown: 5, hasError: true},
	} {
		m := record.Message{Body: []byte(c.stored), SysFlag: c.sysFlag}
		r := make(record.Record, m.Size("t"))
		m.Encode(r, &record.Position{Topic: "t"})
		got := bodyOf(r)
		if !strings.HasPrefix(got.Text, c.begins) || len(got.Text) > maxTextBytes || got.Size != len(c.stored) || got.Shown != c.shown ||
			got.IsBinary != c.isBinary || got.IsCut != c.isCut || (got.Error != "") != c.hasError {
			t.Errorf("%s: got %.200v", name, got)
		}
	}
}

func TestALineIsEscapedAndCut(t *testing.T) {
	for text, want := range map[string]string{"a\nb": `a\u000ab`, "12345": "12345", "消息队列": "消…", "\u202e12345": `\u202e12…`} {
		if got := line(text, 5); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
