package benchmarks

import (
	"bytes"
	"testing"
)

func TestReadingBackFindsEveryKindOfLoss(t *testing.T) {
	type stored struct {
		sequence uint64
		body     []byte
	}
	w := newWorkload(100)
	whole := func(sequence uint64) stored { return stored{sequence, w.body(sequence)} }
	var acked ledger
	for offset := range 3 {
		acked.add(0, int64(offset), uint64(offset))
	}
	for name, c := range map[string]struct {
		queue []stored
		lost  int64
	}{
		"nothing":      {[]stored{whole(0), whole(1), whole(2)}, 0},
		"the last two": {[]stored{whole(0)}, 2},
		"a body":       {[]stored{whole(0), {1, bytes.ToUpper(w.body(1))}, whole(2)}, 1},
		"the order":    {[]stored{whole(1), whole(0), whole(2)}, 1},
		"a duplicate":  {[]stored{whole(0), whole(1), whole(1)}, 1},
	} {
		run := trial{Config: &Config{Layers: Layers, Progress: func(string, float64) {}}}
		lost, err := run.readBack(acked, func(found *ledger, queue int, from int64) (int64, error) {
			if queue > 0 || from == int64(len(c.queue)) {
				return from, nil
			}
			w.check(found, queue, from, string(appendKey(nil, c.queue[from].sequence)), c.queue[from].body)
			return from + 1, nil
		})
		if lost != c.lost || err != nil {
			t.Errorf("with %s lost: got %d, %v", name, lost, err)
		}
	}
}
