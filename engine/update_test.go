package engine_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uringmq/uringmq/engine"
	"github.com/uringmq/uringmq/test/harness"
)

var allModes = append([]engine.FlushMode{engine.FlushEach}, modes...)

func (f *fixture) wantPosition(group string, queue int, want int64) {
	f.t.Helper()
	if got, err := f.queues[queue].Position(f.t.Context(), group); err != nil || got != want {
		f.t.Fatalf("%s is at %d in queue %d (%v), want %d", group, got, queue, err, want)
	}
}

func TestPositionsAreReadAtOnceAndKept(t *testing.T) {
	for _, mode := range allModes {
		t.Run(string(mode), func(t *testing.T) {
			f := newFixture(t, engine.Options{Flush: mode, FlushInterval: time.Hour})
			f.fill(0, 10)
			f.wantPosition("g", 0, 0)
			for from := range int64(10) { // each expects the one before it, which nobody has waited for
				_, err := f.Submit(t.Context(), engine.Update{Commits: []engine.Commit{{Group: "g", Queue: f.queues[0], From: from, To: from + 1}}})
				must(t, err)
			}
			f.wantPosition("g", 0, 10)
			if unsynced := f.Stats().UnsyncedBytes; unsynced != 0 {
				t.Errorf("a position was shown with %d bytes unsynced", unsynced)
			}
			must(t, f.queues[0].Commit(t.Context(), "g", 4))
			offsets, err := f.Update(t.Context(), engine.Update{
				Appends: []engine.Append{
					{Queue: f.queues[0], Messages: []engine.Message{numbered(0, 10)}},
					{Queue: f.queues[1]},
					{Queue: f.queues[1], Messages: []engine.Message{numbered(1, 10), numbered(1, 11)}},
					{Queue: f.queues[0], Messages: []engine.Message{numbered(0, 11)}},
				},
				Commits: []engine.Commit{{Group: "g", Queue: f.queues[1], To: 7}, {Group: "h", Queue: f.queues[1], To: 2}},
			})
			if err != nil || !slices.Equal(offsets, []int64{10, 10, 10, 11}) {
				t.Fatalf("got the offsets %v, %v", offsets, err)
			}
			f.close()
			_, err = f.queues[0].Position(t.Context(), "g")
			wantError(t, err, engine.ErrClosed, "closed")
			wantError(t, f.queues[0].Commit(t.Context(), "g", 1), engine.ErrClosed, "closed")
			f.open().expectAll(12)
			f.wantPosition("g", 0, 4)
			f.wantPosition("g", 1, 7)
			f.wantPosition("h", 0, 0)
			f.wantPosition("h", 1, 2)
		})
	}
}

func TestRacingWorkersStoreEachResultOnce(t *testing.T) {
	const jobs = 60
	for _, mode := range allModes {
		t.Run(string(mode), func(t *testing.T) {
			f := newFixture(t, engine.Options{Flush: mode})
			_, err := f.queues[0].Append(t.Context(), make([]engine.Message, jobs)...)
			must(t, err)
			var workers sync.WaitGroup
			for range 4 {
				workers.Go(func() {
					for job := range int64(jobs) {
						_, err := f.Submit(t.Context(), engine.Update{
							Appends: []engine.Append{{Queue: f.queues[1], Messages: []engine.Message{{Body: strconv.AppendInt(nil, job, 10)}}}},
							Commits: []engine.Commit{{Group: "g", Queue: f.queues[0], From: job, To: job + 1}},
						})
						if err != nil && !errors.Is(err, engine.ErrConflict) {
							t.Error(err)
						}
					}
				})
			}
			workers.Wait()
			f.wantPosition("g", 0, jobs)
			var records engine.Records
			defer records.Release()
			must(t, f.queues[1].Read(t.Context(), 0, engine.ReadOptions{MaxCount: 1000}, &records))
			for r := range records.All() {
				if string(r.Body()) != strconv.FormatInt(r.Offset(), 10) {
					t.Fatalf("result %d is that of job %s", r.Offset(), r.Body())
				}
			}
			if records.Len() != jobs {
				t.Errorf("%d jobs have %d results", jobs, records.Len())
			}
		})
	}
}

func TestARejectedUpdateStoresNothing(t *testing.T) {
	f, other := newFixture(t, engine.Options{}), newFixture(t, engine.Options{})
	f.fill(0, 3)
	doomed, err := f.CreateTopic(t.Context(), "doomed", 1)
	must(t, err)
	deleted, err := doomed.Queue(0)
	must(t, err)
	must(t, f.DeleteTopic(t.Context(), "doomed"))
	q := f.queues[1]
	commit := func(c ...engine.Commit) engine.Update { return engine.Update{Commits: c} }
	add := func(q *engine.Queue, m ...engine.Message) engine.Update {
		return engine.Update{Appends: []engine.Append{{Queue: q, Messages: m}}}
	}
	var many []engine.Commit
	for i := range 1000 {
		many = append(many, engine.Commit{Group: strings.Repeat("g", 200) + strconv.Itoa(i), Queue: q})
	}
	for _, c := range []struct {
		update engine.Update
		kind   error
		words  string
	}{
		{commit(engine.Commit{Group: "g", Queue: q, From: 1, To: 2}), engine.ErrConflict, "is at 0 in queue 1 of topic t, not at 1"},
		{commit(engine.Commit{Group: "g", Queue: q, To: 4}), engine.ErrOutOfRange, "ends at 3"},
		{commit(engine.Commit{Group: "g", Queue: q, To: -1}), engine.ErrInvalid, "negative"},
		{commit(engine.Commit{Group: "g", Queue: q, From: -2}), engine.ErrInvalid, "negative"},
		{commit(engine.Commit{Queue: q}), engine.ErrInvalid, "name is empty"},
		{commit(engine.Commit{Group: "a/b", Queue: q}), engine.ErrInvalid, "illegal character"},
		{commit(engine.Commit{Group: strings.Repeat("g", 256), Queue: q}), engine.ErrInvalid, "limit of 255"},
		{commit(engine.Commit{Group: "g"}), engine.ErrInvalid, "no queue of this store"},
		{commit(engine.Commit{Group: "g", Queue: other.queues[0]}), engine.ErrInvalid, "no queue of this store"},
		{commit(engine.Commit{Group: "g", Queue: f.queues[0]}), engine.ErrInvalid, "two commits"},
		{commit(engine.Commit{Group: "g", Queue: deleted}), engine.ErrNotFound, "deleted"},
		{commit(many...), engine.ErrTooLarge, "the update takes"},
		{add(nil, engine.Message{}), engine.ErrInvalid, "no queue of this store"},
		{add(other.queues[0], engine.Message{}), engine.ErrInvalid, "no queue of this store"},
		{add(deleted, engine.Message{}), engine.ErrNotFound, "deleted"},
		{add(q, engine.Message{Keys: []string{"a b"}}), engine.ErrInvalid, "a b"},
		{add(q, engine.Message{Body: make([]byte, 200<<10)}), engine.ErrTooLarge, "the update takes"},
	} {
		// The sound parts come first.
		c.update.Appends = append([]engine.Append{{Queue: f.queues[0], Messages: []engine.Message{{}}}}, c.update.Appends...)
		c.update.Commits = append([]engine.Commit{{Group: "g", Queue: f.queues[0], To: 1}}, c.update.Commits...)
		_, err := f.Update(t.Context(), c.update)
		wantError(t, err, c.kind, c.words)
	}
	_, err = f.Update(t.Context(), add(q))
	wantError(t, err, engine.ErrInvalid, "at least one")
	_, err = q.Position(t.Context(), "a b")
	wantError(t, err, engine.ErrInvalid, "illegal character")
	_, err = deleted.Position(t.Context(), "g")
	wantError(t, err, engine.ErrNotFound, "deleted")
	wantError(t, f.DeleteGroup(t.Context(), "g"), engine.ErrNotFound, `group "g"`)
	f.wantPosition("g", 0, 0)
	f.fill(3, 4)
	f.expectAll(4)
}

func TestRetentionWaitsForAGroupUntilItIsDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, engine.Options{RetentionAge: time.Millisecond})
	oldest := func() int64 {
		oldest, _, err := f.queues[0].Bounds(t.Context())
		must(t, err)
		return oldest
	}
	must(t, f.queues[0].Commit(t.Context(), "slow", 0))
	must(t, f.queues[0].Commit(t.Context(), "slow-2", 0))
	f.fill(0, 900)
	for _, q := range f.queues {
		must(t, q.Commit(t.Context(), "slow", 300))
		must(t, q.Commit(t.Context(), "slow-2", 900))
	}
	harness.Eventually(t, "what is committed expires", func() bool { return oldest() > 0 })
	if oldest() > 300 {
		t.Fatalf("the queue starts at %d, beyond its group", oldest())
	}
	must(t, f.DeleteGroup(t.Context(), "slow"))
	f.wantPosition("slow", 0, 0)
	harness.Eventually(t, "the rest expires", func() bool { return oldest() > 300 })
	f.close()
	f.open()
	f.wantPosition("slow", 1, 0)
	f.wantPosition("slow-2", 1, 900)
}
