package console

import (
	"encoding/hex"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/record/inflate"
)

const (
	// These bound what is shown of a body. A compressed one is inflated no further.
	maxTextBytes, maxBinaryBytes = 16 << 10, 1 << 10
	// maxZstdWindow is that of zstd's level 19, the highest that is not "ultra".
	maxZstdWindow = 8 << 20
)

// line makes a client's text safe to show in one line, and cuts it after limit bytes.
func line(text string, limit int) string {
	if len(text) > limit {
		return escape.Line(wholeRunes(text, limit)) + "…"
	}
	return escape.Line(text)
}

// wholeRunes cuts text, which is longer than limit, where that splits no character.
func wholeRunes(text string, limit int) string {
	end := limit
	for end > max(limit-utf8.UTFMax+1, 0) && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// A body is the start of a message's body, as text that is safe to show.
type body struct {
	// Text is a hex dump if IsBinary.
	Text     string `json:"text"`
	IsBinary bool   `json:"binary"`
	// Size is that of the body as it is stored, and Shown how many bytes Text stands for.
	Size         int  `json:"size"`
	Shown        int  `json:"shown"`
	IsCut        bool `json:"cut"`
	IsCompressed bool `json:"compressed"`
	// Error says why a compressed body is shown as it is stored.
	Error string `json:"error,omitempty"`
}

func bodyOf(r record.Record) body {
	stored := r.Body()
	b := body{Size: len(stored), IsCompressed: r.SysFlag()&record.FlagCompressed != 0}
	start, err := readStart(r)
	if err != nil {
		start, b.Error = stored[:min(len(stored), maxTextBytes+1)], escape.Line("it cannot be inflated: "+err.Error())
	}
	text := string(start)
	if len(text) > maxTextBytes {
		text = wholeRunes(text, maxTextBytes)
	}
	if b.IsBinary = !utf8.ValidString(text); b.IsBinary {
		b.Shown = min(len(start), maxBinaryBytes)
		b.Text = hex.Dump(start[:b.Shown])
	} else {
		var escaped strings.Builder
		_, _ = io.WriteString(escape.NewWriter(&escaped), text) // A Builder takes everything.
		b.Shown, b.Text = len(text), escaped.String()
	}
	b.IsCut = b.Shown < len(start)
	return b
}

// readStart returns a byte more than is shown, if there is one.
func readStart(r record.Record) ([]byte, error) {
	source, err := inflate.Open(r, maxZstdWindow)
	if err != nil {
		return nil, err
	}
	defer func() { _ = source.Close() }() // It only repeats a read's error.
	return io.ReadAll(io.LimitReader(source, maxTextBytes+1))
}
