package logs

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"
)

func TestABlockedLogKeepsItsFirstLinesAndCountsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const kept, extra = 1024, 7
		line := append(bytes.Repeat([]byte{'x'}, maxQueuedBytes/kept-1), '\n')
		reader, out := io.Pipe()
		dropped := make(chan int, 1)
		w := NewWriter(out, func(lines int) { dropped <- lines })
		for range kept + extra {
			if n, err := w.Write(line); n != len(line) || err != nil {
				t.Fatalf("got %d, %v", n, err)
			}
		}
		got := make([]byte, kept*len(line))
		if _, err := io.ReadFull(reader, got); err != nil || !bytes.Equal(got, bytes.Repeat(line, kept)) {
			t.Errorf("the lines have changed: %v", err)
		}
		if lines := <-dropped; lines != extra {
			t.Errorf("%d lines were dropped", lines)
		}
	})
}

func TestALineIsWrittenWhenTheCallReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		if _, err := io.WriteString(NewWriter(&out, nil), "last words\n"); err != nil || out.String() != "last words\n" {
			t.Errorf("got %q, %v", out.String(), err)
		}
	})
}
