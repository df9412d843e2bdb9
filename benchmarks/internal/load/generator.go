// Package load is the load generator. The same producers, consumers and checks
// drive the engine in process and any broker of RocketMQ's protocol.
package load

import (
	"context"
	"time"

	"github.com/uringmq/uringmq/internal/storage/wait"
)

// timeout ends a run whose target has gone silent.
const timeout = 30 * time.Second

// A Spec says what a Generator sends.
type Spec struct {
	Topics Topics
	// Queues counts those of all the topics.
	Queues int
	Bodies Bodies
	// Keys is how many keys a message has beside its unique one.
	Keys int
	// InFlight counts messages, over all Producers. Batch of them go in one request.
	Producers, InFlight, Batch int
	Seed                       uint64
}

// A Target is a store or a broker that has the topics. Its links and readers fail once their ctx ends.
type Target interface {
	link(ctx context.Context, m *messages, window int) (link, error)
	reader(ctx context.Context) (reader, error)
}

// A request is a batch of messages for one queue.
type request struct {
	queue int
	// sequence is that of the first message. The others follow at steps of Spec.Producers.
	sequence uint64
	// sentAt is the intended time of the send, on the generator's clock.
	sentAt time.Duration
}

// An ack is the outcome of the request in a slot. It has an error if the request was rejected.
type ack struct {
	slot   int
	offset int64
	err    error
}

// A link carries one producer's requests. One goroutine may send and flush while another polls and waits.
type link interface {
	send(slot int, r request) error
	flush() error
	// poll returns an ack if one has come.
	poll() (a ack, ok bool, err error)
	wait() error
	// exchange is flush and then wait, for a goroutine that does both.
	exchange() error
	close()
}

// A visit is called for each message that is read.
type visit func(offset int64, uniqueKey string, body []byte)

// A reader is one consumer's connection.
type reader interface {
	// end is the offset after the last message that the queue shows.
	end(queue int) (int64, error)
	// read returns the offset to go on from. If from has expired it reads nothing.
	read(queue int, from int64, count int, see visit) (next int64, expired bool, err error)
	// follow reads the queues from their starts on, and waits at their ends, until it fails.
	// It calls ready once, when it is waiting.
	follow(starts map[int]int64, ready func(), newWatcher func() *watcher) error
	// query looks in the queue's topic.
	query(queue int, key string, see visit) error
	// indexed reports whether the message with the unique key can be found.
	indexed(queue int, uniqueKey string) (bool, error)
	close()
}

// A Generator remembers what was acknowledged over any number of Sends, to any
// target that has the same store.
type Generator struct {
	*messages
	began     time.Time
	producers []*producer
	// starts are the queues' ends before the first Send.
	starts []int64
	// breakLinks makes the links fail. It is nil while there are none.
	breakLinks context.CancelFunc
}

// New returns a generator that leaves alone what the target's topics already hold.
func New(ctx context.Context, spec Spec, target Target) (g *Generator, err error) {
	g = &Generator{messages: newMessages(spec), began: time.Now()}
	for id := range spec.Producers {
		g.producers = append(g.producers, newProducer(g, id))
	}
	g.starts, err = g.ends(ctx, target)
	return g, err
}

func (g *Generator) now() time.Duration { return time.Since(g.began) }

// Acknowledged counts the messages of all Sends so far.
func (g *Generator) Acknowledged() (count int64) {
	for _, p := range g.producers {
		count += p.positions.count
	}
	return count
}

func (g *Generator) ends(ctx context.Context, target Target) ([]int64, error) {
	r, err := target.reader(ctx)
	if err != nil {
		return nil, err
	}
	defer r.close()
	ends := make([]int64, g.Queues)
	for queue := 0; queue < len(ends) && err == nil; queue++ {
		ends[queue], err = r.end(queue)
	}
	return ends, err
}

// until calls done every millisecond, until it reports true or the timeout passes.
func until(ctx context.Context, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := wait.Sleep(ctx, time.Millisecond); err != nil {
			return err
		}
	}
}
