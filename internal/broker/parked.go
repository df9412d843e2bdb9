package broker

import (
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/filters"
)

const (
	// freeFilterSize is the filter that any parked fetch may keep, as part of its own memory.
	freeFilterSize = 2 << 10
	// filterShare is the room for larger filters, for each fetch that may be parked.
	filterShare = 8 << 10
	// minFilterRoom lets a few of the largest filters wait under any limit.
	minFilterRoom = 4 << 20
)

// parkedFetches bounds the fetches that wait for messages, and the memory of their filters.
type parkedFetches struct {
	limit              int64
	count, filterBytes atomic.Int64
}

func chargedSize(f filters.Filter) int64 { return int64(max(f.Size()-freeFilterSize, 0)) }

func (p *parkedFetches) add(f filters.Filter) error {
	if p.count.Add(1) > p.limit {
		p.count.Add(-1)
		return errs.TooManyWaiters.Errorf("%d pulls are waiting for messages, which is the limit (--max-parked-pulls)", p.limit)
	}
	size, room := chargedSize(f), max(p.limit*filterShare, minFilterRoom)
	if size > 0 && p.filterBytes.Add(size) > room {
		p.remove(f)
		return errs.TooManyWaiters.Errorf("the filters of the pulls that are waiting for messages take %d bytes, which is the limit (--max-parked-pulls)", room)
	}
	return nil
}

func (p *parkedFetches) remove(f filters.Filter) {
	p.count.Add(-1)
	if size := chargedSize(f); size > 0 {
		p.filterBytes.Add(-size)
	}
}
