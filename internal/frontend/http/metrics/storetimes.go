package metrics

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// readTimeout is how long a scrape waits for the disk. The other figures matter most when that hangs.
const readTimeout = time.Second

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

// A storeTimeReader reads store times, which is the one part of a scrape that may need the disk.
type storeTimeReader struct {
	// cache is taken by the one goroutine that reads.
	cache chan *storeTimeCache
}

// A storeTimeCache spares the reads of a backlog whose head has not moved.
type storeTimeCache struct {
	store    *store.Store
	logStart int64
	first    storeTime
	// These are by log offset. When recent is full, it becomes older.
	recent, older map[int64]storeTime
}

func newStoreTimeReader() *storeTimeReader {
	r := &storeTimeReader{make(chan *storeTimeCache, 1)}
	r.cache <- new(storeTimeCache)
	return r
}

func (r *storeTimeReader) read(s *store.Store, backlogs []backlog) storeTimes {
	var wanted []*remainder
	for i := range backlogs[:min(len(backlogs), maxSeries)] {
		for _, rest := range []*remainder{&backlogs[i].lag, &backlogs[i].ready} {
			if rest.messages > 0 {
				wanted = append(wanted, rest)
			}
		}
	}
	// If time runs out, it is not always for the same groups.
	rand.Shuffle(len(wanted), func(i, j int) { wanted[i], wanted[j] = wanted[j], wanted[i] })

	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	results := make(chan result, len(wanted)+1)
	select {
	case cache := <-r.cache:
		go func() {
			cache.read(ctx, s, wanted, results)
			r.cache <- cache
			cancel()
		}()
		<-ctx.Done()
	case <-ctx.Done():
	}
	times := storeTimes{oldest: make(map[*remainder]storeTime, len(results))}
	for range len(results) {
		if next := <-results; next.of == nil {
			times.log = next.time
		} else {
			times.oldest[next.of] = next.time
		}
	}
	return times
}

// A result is the store time of a remainder or, with none, of the log.
type result struct {
	of   *remainder
	time storeTime
}

// read passes over what fails: the store logs damage itself, and clients hear of the rest.
func (c *storeTimeCache) read(ctx context.Context, s *store.Store, wanted []*remainder, results chan<- result) {
	if c.store != s {
		*c = storeTimeCache{store: s, recent: map[int64]storeTime{}}
	}
	if start := s.LogStart(); c.first == 0 || c.logStart != start {
		first, _ := s.Reader().FirstStoreTime(ctx)
		c.logStart, c.first = start, storeTime(first)
	}
	results <- result{nil, c.first}
	for _, r := range wanted {
		if ctx.Err() != nil {
			return
		}
		if oldest, ok := c.oldest(ctx, r); ok {
			results <- result{r, oldest}
		}
	}
}

// oldest reads one message however many queues there are, since store times rise with the log.
func (c *storeTimeCache) oldest(ctx context.Context, r *remainder) (_ storeTime, ok bool) {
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
	if first.queue == nil { // All have expired.
		return 0, true
	}
	oldest := max(c.recent[firstAt], c.older[firstAt])
	if oldest == 0 {
		var found store.Records
		defer found.Release()
		if first.queue.Read(ctx, first.offset, store.ReadLimits{Count: 1}, nil, &found) != nil || len(found.List) == 0 {
			return 0, false
		}
		oldest = storeTime(found.List[0].StoreTime())
	}
	c.recent[firstAt] = oldest
	if len(c.recent) > 2*maxSeries {
		c.recent, c.older = map[int64]storeTime{}, c.recent
	}
	return oldest, true
}
