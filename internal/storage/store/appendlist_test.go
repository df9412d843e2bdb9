package store

import (
	"errors"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/record"
)

func TestADeletedTopicFailsOnlyItsOwnAppendsInAList(t *testing.T) {
	simulate(t, Options{}, func(r *rig) {
		ctx := r.t.Context()
		doomed, err := r.Catalog().CreateTopic(ctx, "doomed", 1, nil)
		must(r.t, err)
		kept, gone, list := r.topic.Queues()[0], doomed.Queues()[0], r.NewAppendList()
		queues := []*Queue{kept, gone, kept, gone}
		for _, q := range queues {
			if !list.Add(q, []record.Message{{Body: []byte("b")}}) {
				r.t.Fatal("the list turned an append down")
			}
		}
		must(r.t, r.Catalog().DeleteTopic(ctx, "doomed"))
		if list.TrySubmit(r.NewLane(nil)) {
			r.t.Fatal("a lane took a list with an append that must fail")
		}
		list.Submit(ctx)
		var stored int64
		for i, q := range queues {
			receipt, err := list.Outcome(i)
			if q == gone {
				if !errors.Is(err, ErrNotFound) {
					r.t.Errorf("append %d: got %v", i, err)
				}
				continue
			}
			must(r.t, err)
			must(r.t, r.Await(ctx, receipt))
			stored++
			if receipt.QueueOffset != stored-1 || kept.Visible() < stored {
				r.t.Errorf("append %d has queue offset %d, and %d messages are visible", i, receipt.QueueOffset, kept.Visible())
			}
		}
	})
}
