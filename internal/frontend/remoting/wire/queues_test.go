package wire

import (
	"slices"
	"testing"
)

func TestQueueTables(t *testing.T) {
	table := QueueTable[int64]{{MessageQueue{"b", 0, "t"}, 5}, {MessageQueue{"b", 1, `}"`}, -1}}
	body := append(table.AppendTo([]byte(`{"other":{}, "m" : `)), '}')
	if got, err := ParseQueueTable[int64](body, "m"); err != nil || !slices.Equal(got, table) {
		t.Errorf("%s gave %v, %v", body, got, err)
	}
	if got, err := ParseQueueTable[int64](body, "other"); err != nil || len(got) != 0 {
		t.Errorf("the empty table gave %v, %v", got, err)
	}
	for size := range len(body) - 1 {
		if _, err := ParseQueueTable[int64](body[:size], "m"); err == nil {
			t.Errorf("%s was accepted", body[:size])
		}
	}
}
