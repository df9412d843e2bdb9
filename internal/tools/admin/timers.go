package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A TimerSearch is for the pending timers that fall due in a span of time. An empty topic or time is no condition.
type TimerSearch struct {
	Topic    string
	From, To time.Time
	// Count bounds the timers, unless it is 0.
	Count int
}

// Timers calls use for the timers of all brokers, the earliest first. It returns how many the topic has, at whichever time.
func (c *Cluster) Timers(ctx context.Context, s TimerSearch, use func(Message) error) (pending int64, err error) {
	brokers := c.brokers
	if s.Topic != "" {
		if brokers, err = c.brokersOf(ctx, s.Topic); err != nil {
			return 0, err
		}
	}
	var readers []*timerReader
	for _, b := range brokers {
		r := &timerReader{broker: b, search: s, next: store.TimerKey{Due: max(s.From.UnixMilli(), 0)}, hasMore: true}
		if err := r.fill(ctx); client.HasCode(err, wire.UnknownRequest) {
			c.warn(fmt.Sprintf("broker %q cannot list its timers, so they are left out", b.name))
			continue
		} else if err != nil && !isLeftOut(err) {
			return 0, err
		}
		readers, pending = append(readers, r), pending+r.pending
	}
	for used := 0; s.Count == 0 || used < s.Count; used++ {
		for _, r := range readers {
			if err := r.fill(ctx); err != nil && !isLeftOut(err) {
				return pending, err
			}
		}
		if readers = slices.DeleteFunc(readers, func(r *timerReader) bool { return len(r.page) == 0 }); len(readers) == 0 {
			break
		}
		first := slices.MinFunc(readers, func(a, b *timerReader) int { return a.page[0].Due.Compare(b.page[0].Due) })
		if s.isPast(first.page[0].Due) {
			break
		}
		if err := use(first.page[0]); err != nil {
			return pending, err
		}
		first.page = first.page[1:]
	}
	return pending, nil
}

func (s TimerSearch) isPast(due time.Time) bool { return !s.To.IsZero() && due.After(s.To) }

// A timerReader has one page of one broker's timers at a time.
type timerReader struct {
	broker  *broker
	search  TimerSearch
	page    []Message
	next    store.TimerKey
	hasMore bool
	pending int64
}

// fill leaves the page empty only at the end.
func (r *timerReader) fill(ctx context.Context) error {
	const pageCount = 256
	for len(r.page) == 0 && r.hasMore {
		response, err := r.broker.do(ctx, request(wire.ListTimers, client.Fields{
			"topic": r.search.Topic, "count": fmt.Sprint(min(cmp.Or(r.search.Count, pageCount), pageCount)), "due": fmt.Sprint(r.next.Due), "handle": fmt.Sprint(r.next.Handle),
		}))
		if err != nil {
			return err
		}
		args := wire.Args{Command: response}
		r.pending, r.next = args.Int("pending", 64), store.TimerKey{Due: args.Int("nextDue", 64), Handle: args.Int("nextHandle", 64)}
		r.hasMore = response.Is("more", "true") && !r.search.isPast(timeOf(r.next.Due))
		records, err := record.ParseAll(response.Body)
		if err := cmp.Or(args.Err, err); err != nil {
			return fmt.Errorf("broker %q: %w", r.broker.name, err)
		}
		for _, timer := range records {
			r.page = append(r.page, r.broker.describe(timer))
		}
	}
	return nil
}
