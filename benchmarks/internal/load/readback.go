package load

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// A bitmap is a set of small numbers.
type bitmap []uint64

func (b *bitmap) set(n uint64) {
	for n/64 >= uint64(len(*b)) {
		*b = append(*b, 0)
	}
	(*b)[n/64] |= 1 << (n % 64)
}

func (b bitmap) has(n uint64) bool { return n/64 < uint64(len(b)) && b[n/64]&(1<<(n%64)) != 0 }

// A digest is a checksum of which message is at which offset, in any order and in constant memory.
type digest struct {
	count int64
	sum   uint64
}

func (l *digest) add(queue int, offset int64, sequence uint64) {
	hash := rand.NewPCG(uint64(offset)*store.MaxTopicQueues+uint64(queue), sequence)
	l.count, l.sum = l.count+1, l.sum+hash.Uint64()
}

// ReadBack reads the queues side by side, and returns how many acknowledged
// messages are not whole at their acknowledged offsets. With mayExpire it
// does not count those that retention has deleted. Progress is told the share that is done.
func (g *Generator) ReadBack(ctx context.Context, target Target, mayExpire bool, progress func(float64)) (lost int64, err error) {
	r, err := target.reader(ctx)
	if err != nil {
		return 0, err
	}
	defer r.close()
	var want, found digest
	for _, p := range g.producers {
		want.count, want.sum = want.count+p.positions.count, want.sum+p.positions.sum
	}
	var queue int
	seen := make([]bitmap, g.Producers)
	check := func(offset int64, uniqueKey string, body []byte) {
		sequence, _, ok := g.parse(uniqueKey)
		id, nth := sequence%uint64(g.Producers), sequence/uint64(g.Producers)
		if ok && g.producers[id].acknowledged.has(nth) && !seen[id].has(nth) && bytes.Equal(body, g.Bodies.of(sequence)) {
			seen[id].set(nth)
			found.add(queue, offset, sequence)
		}
	}
	var expiredCount int64
	for next, more := slices.Clone(g.starts), true; more; {
		more = false
		for queue = range next {
			to, expired, err := r.read(queue, next[queue], store.MaxReadCount, check)
			if err != nil {
				return 0, err
			}
			if to > next[queue] {
				if expired && mayExpire {
					expiredCount += to - next[queue]
				}
				next[queue], more = to, true
			}
		}
		progress(float64(found.count+expiredCount) / float64(max(want.count, 1)))
	}
	if lost = max(want.count-found.count-expiredCount, 0); lost == 0 && expiredCount == 0 && found != want {
		lost = 1 // all are there, and at least one is at another offset
	}
	return lost, nil
}
