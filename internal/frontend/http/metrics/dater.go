package metrics

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// datingTime is how long a scrape waits for the disk. The other figures matter most when that hangs.
const datingTime = time.Second

// A storeTime is in Unix milliseconds, or 0 where there is no message.
type storeTime int64

func (t storeTime) age() int64 {
	if t == 0 {
		return 0
	}
	return max(time.Now().UnixMilli()-int64(t), 0)
}

// storeTimes are those of the log's first message, and of the oldest in each remainder that was read in time.
type storeTimes struct {
	log    storeTime
	oldest map[*remainder]storeTime
}

// A dater reads store times, which is the one part of a scrape that may need the disk.
type dater struct {
	// memory is taken by the one goroutine that reads.
	memory chan *recollection
}

// A recollection spares the reads of a backlog whose head has not moved.
type recollection struct {
	store    *store.Store
	logStart int64
	first    storeTime
	// These are by log offset. When recent is full, it becomes older.
	recent, older map[int64]storeTime
}

func newDater() *dater {
	d := &dater{make(chan *recollection, 1)}
	d.memory <- new(recollection)
	return d
}

func (d *dater) date(s *store.Store, backlogs []backlog) storeTimes {
	var wanted []*remainder
	for i := range backlogs[:min(len(backlogs), maxSeries)] {
		for _, r := range []*remainder{&backlogs[i].lag, &backlogs[i].ready} {
			if r.messages > 0 {
				wanted = append(wanted, r)
			}
		}
	}
	// If time runs out, it is not always for the same groups.
	rand.Shuffle(len(wanted), func(i, j int) { wanted[i], wanted[j] = wanted[j], wanted[i] })

	ctx, cancel := context.WithTimeout(context.Background(), datingTime)
	defer cancel()
	dates := make(chan date, len(wanted)+1)
	select {
	case memory := <-d.memory:
		go func() {
			memory.read(ctx, s, wanted, dates)
			d.memory <- memory
			cancel()
		}()
		<-ctx.Done()
	case <-ctx.Done():
	}
	times := storeTimes{oldest: make(map[*remainder]storeTime, len(dates))}
	for range len(dates) {
		if next := <-dates; next.of == nil {
			times.log = next.time
		} else {
			times.oldest[next.of] = next.time
		}
	}
	return times
}

// A date is that of a remainder or, with none, of the log.
type date struct {
	of   *remainder
	time storeTime
}

// read passes over what fails: the store logs damage itself, and clients hear of the rest.
func (m *recollection) read(ctx context.Context, s *store.Store, wanted []*remainder, dates chan<- date) {
	if m.store != s {
		*m = recollection{store: s, recent: map[int64]storeTime{}}
	}
	if start := s.LogStart(); m.first == 0 || m.logStart != start {
		first, _ := s.FirstStoreTime(ctx)
		m.logStart, m.first = start, storeTime(first)
	}
	dates <- date{nil, m.first}
	for _, r := range wanted {
		if ctx.Err() != nil {
			return
		}
		if oldest, ok := m.oldest(ctx, r); ok {
			dates <- date{r, oldest}
		}
	}
}

// oldest reads one message however many queues there are, since store times rise with the log.
func (m *recollection) oldest(ctx context.Context, r *remainder) (_ storeTime, ok bool) {
	first, firstAt := head{}, int64(math.MaxInt64)
	for _, h := range r.heads {
		offset, at, err := h.queue.Locate(h.offset)
		if err != nil {
			return 0, false
		}
		if at >= 0 && at < firstAt {
			first, firstAt = head{h.queue, offset}, at
		}
	}
	if first.queue == nil { // all have expired
		return 0, true
	}
	oldest := max(m.recent[firstAt], m.older[firstAt])
	if oldest == 0 {
		var found store.Records
		defer found.Release()
		if first.queue.Read(ctx, first.offset, store.ReadLimits{Count: 1}, nil, &found) != nil || len(found.List) == 0 {
			return 0, false
		}
		oldest = storeTime(found.List[0].StoreTime())
	}
	if m.recent[firstAt] = oldest; len(m.recent) > 2*maxSeries {
		m.recent, m.older = map[int64]storeTime{}, m.recent
	}
	return oldest, true
}
