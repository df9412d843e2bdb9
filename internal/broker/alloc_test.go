//go:build !race

package broker_test

import (
	"testing"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// onTheRealDisk is needed because the simulated one allocates in every call.
func onTheRealDisk(f *fixture) { f.device, f.dir, f.options.SegmentSize = nil, f.t.TempDir(), 16<<20 }

func TestASendAllocatesNothing(t *testing.T) {
	f, ctx := newFixture(t, onTheRealDisk), t.Context()
	for name, template := range map[string]broker.SendRequest{
		"plain":       message(queue, "body", "TAGS=a UNIQ_KEY=k WAIT=true"),
		"with no key": message(queue, "body", ""),
		"batch":       batch(queue, entry("a", "UNIQ_KEY=a"), entry("b", "UNIQ_KEY=b")),
	} {
		messages := make([]record.Message, len(template.Messages))
		allocations := testing.AllocsPerRun(200, func() {
			r := template
			r.Messages = messages[:copy(messages, template.Messages)]
			s, err := f.session.Producer.Send(ctx, f.user, &r)
			must(t, err)
			f.session.Producer.Flush()
			must(t, f.broker.Await(ctx, s.Receipt))
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}

func TestAFetchAllocatesNothing(t *testing.T) {
	f, ctx := newFixture(t, onTheRealDisk), t.Context()
	f.sendMany(32, "body")
	f.join("c", clustering)
	var fetch broker.Fetch
	var out store.Records
	for name, r := range map[string]broker.FetchRequest{"pull": pull("h", queue, 0), "push": pushPull(0, 0)} {
		allocations := testing.AllocsPerRun(1000, func() {
			must(t, f.session.Consumer.Fetch(ctx, f.user, &r, &fetch))
			if _, err := fetch.Read(ctx, &out); err != nil || len(out.List) != 32 {
				t.Fatalf("got %d messages, %v", len(out.List), err)
			}
			out.Release()
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}
