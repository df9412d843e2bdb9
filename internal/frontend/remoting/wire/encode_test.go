package wire

import (
	"bytes"
	"encoding/json"
	"testing"
)

func TestAnyByteOfAValueIsQuoted(t *testing.T) {
	for size := 1; size < 20; size++ {
		for at := range size {
			for c := range byte(128) {
				text := bytes.Repeat([]byte{'a'}, size)
				text[at] = c
				var got string
				if err := json.Unmarshal(appendQuoted(nil, text), &got); err != nil || got != string(text) {
					t.Fatalf("%q became %q: %v", text, got, err)
				}
			}
		}
	}
}
