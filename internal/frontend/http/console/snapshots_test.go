package console

import (
	"slices"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
)

func TestALargerSnapshotLastsLonger(t *testing.T) {
	for topics, want := range map[int]time.Duration{10: time.Second, 10_000: 20 * time.Second, 100_000: time.Minute} {
		inventory := &broker.Inventory{Topics: slices.Repeat([]broker.TopicSummary{{Queues: 4, Groups: 1}}, topics)}
		if got := lifeOf(inventory); got != want {
			t.Errorf("one of %d topics lasts for %v, want %v", topics, got, want)
		}
	}
}
