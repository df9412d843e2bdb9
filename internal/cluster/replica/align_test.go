package replica

import (
	"fmt"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// A history is its start, its committed offset and its end, and then each epoch's id and start.
func history(start, committed, end int64, epochs ...int64) store.History {
	h := store.History{Start: start, Committed: committed, End: end}
	for ; len(epochs) > 0; epochs = epochs[2:] {
		h.Epochs = append(h.Epochs, store.Epoch{ID: uint64(epochs[0]), Start: epochs[1]})
	}
	return h
}

func TestWhichLogIsBetter(t *testing.T) {
	behind := &replicaInfo{Term: 5, History: history(0, 100, 100, 1, 0)}
	acknowledged := &replicaInfo{Term: 4, History: history(0, 100, 110, 1, 0)}
	diverged := &replicaInfo{Term: 5, History: history(0, 100, 105, 1, 0, 2, 100)}
	ranked := []*replicaInfo{behind, acknowledged, diverged}
	for i, own := range ranked {
		for j, other := range ranked {
			if got := other.isBetter(own); got != (j > i) {
				t.Errorf("log %d is better than log %d: %t", j, i, got)
			}
		}
	}
}

func TestAlign(t *testing.T) {
	foreign := func(h store.History) store.History {
		h.Origin = store.Origin{StoreID: [16]byte{1}}
		return h
	}
	leader := history(100, 450, 500, 1, 0, 2, 300)
	for name, c := range map[string]struct {
		follower store.History
		want     string
	}{
		"behind":                       {history(0, 150, 200, 1, 0), "go on"},
		"level":                        {history(100, 450, 500, 1, 0, 2, 300), "go on"},
		"seeded, and still empty":      {history(100, 0, 100), "go on"},
		"an old leader's tail":         {history(0, 300, 350, 1, 0), "cut at 300"},
		"an epoch that nobody got":     {history(0, 250, 400, 1, 0, 7, 280), "cut at 280"},
		"new":                          {foreign(history(0, 0, 0)), "seed at 100, whole from 450"},
		"behind retention":             {history(0, 50, 50, 1, 0), "seed at 100, whole from 450"},
		"nothing shared, nor promised": {history(0, 0, 200, 9, 0), "seed at 100, whole from 450"},
		"another store":                {foreign(history(0, 50, 50, 1, 0)), "another store"},
		"committed elsewhere":          {history(0, 350, 350, 1, 0, 7, 280), "70 committed bytes"},
	} {
		got := "go on"
		switch r, err := align(leader, c.follower); {
		case err != nil:
			got = err.Error()
		case r != nil && r.Origin != nil:
			got = fmt.Sprintf("seed at %d, whole from %d", r.End, r.WholeFrom)
		case r != nil:
			got = fmt.Sprint("cut at ", r.End)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
