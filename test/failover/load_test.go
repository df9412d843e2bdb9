//go:build system && !race

package failover

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/test/harness"
)

const (
	// quick names the clients that follow the route at once.
	quick = "quick"
	// routePause is how often they look at the route, which bounds the error of the times they measure.
	routePause  = 10 * time.Millisecond
	redialPause = 20 * time.Millisecond
	// reread is how far a reader goes back on a new connection, to compare one leader with the next.
	reread = 32
)

// A workerGroup is goroutines that stop together.
type workerGroup struct {
	ctx    context.Context
	cancel context.CancelFunc
	sync.WaitGroup
}

func (s *set) newCrew(ctx context.Context) *workerGroup {
	c := &workerGroup{}
	c.ctx, c.cancel = context.WithCancel(ctx)
	s.tb.Cleanup(c.stop)
	return c
}

func (c *workerGroup) stop() {
	c.cancel()
	c.Wait()
}

// pause returns false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

var bodies atomic.Int64

func newBody(producer string) string {
	return fmt.Sprint(producer, "/", bodies.Add(1), " ", strings.Repeat("x", rand.IntN(1000)))
}

// portOf returns the port in a message's offset id, which has it after an IPv4 address, or else 0.
func portOf(id string) int {
	if len(id) != 32 {
		return 0
	}
	port, _ := strconv.ParseInt(id[8:16], 16, 32)
	return int(port)
}

// A load is producers and tailing readers. The quick ones follow the route. The others each stay
// with one node whatever its role, and wait long for responses, so they hear what a deposed leader says.
type load struct {
	*set
	*workerGroup
	producing atomic.Bool
	// sending is held for reading during each send.
	sending sync.RWMutex
}

func (s *set) startLoad() *load {
	l := &load{set: s, workerGroup: s.newCrew(s.tb.Context())}
	l.producing.Store(true)
	for _, n := range s.nodes {
		name := fmt.Sprint("pinned-", n.port)
		l.play(l.workerGroup, loopback(n.port), l.parts(name, 2))
	}
	names, err := client.Dial(l.ctx, s.namesrv)
	must(s.tb, err)
	l.Go(func() {
		defer names.Close()
		parts, clients, address := l.parts(quick, 4), s.newCrew(l.ctx), ""
		for pause(l.ctx, routePause) {
			if shares, err := names.Route(l.ctx, topic); err == nil && shares[0].Address != address {
				clients.stop()
				clients, address = s.newCrew(l.ctx), shares[0].Address
				l.play(clients, address, parts)
			}
		}
		clients.stop()
	})
	s.awaitAck("a send is acknowledged", time.Now(), func(a ack) bool { return a.producer == quick })
	return l
}

// A part is what one client does with a connection, until its first failure.
type part func(context.Context, *client.Conn)

func (l *load) parts(name string, producers int) (parts []part) {
	for range producers {
		parts = append(parts, l.producer(name))
	}
	for queue := range queues {
		parts = append(parts, l.reader(name, queue))
	}
	return parts
}

// play runs the parts on one connection, and again on a new one whenever that ends.
func (l *load) play(c *workerGroup, address string, parts []part) {
	c.Go(func() {
		for again := true; again; again = pause(c.ctx, redialPause) {
			conn, err := client.Dial(c.ctx, address)
			if err != nil {
				continue
			}
			ctx, cancel := context.WithCancel(c.ctx)
			var playing sync.WaitGroup
			for _, part := range parts {
				playing.Go(func() {
					for again := true; again; again = pause(ctx, redialPause) {
						part(ctx, conn)
					}
				})
			}
			select {
			case <-ctx.Done():
			case <-conn.Done():
			}
			cancel()
			conn.Close()
			playing.Wait()
		}
	})
}

func (l *load) producer(name string) part {
	send := func(ctx context.Context, conn *client.Conn) bool {
		l.sending.RLock()
		defer l.sending.RUnlock()
		if !l.producing.Load() {
			return false
		}
		body, began := newBody(name), time.Now()
		sent, err := conn.Send(ctx, client.Queue{Topic: topic, ID: rand.IntN(queues)}, nil, []byte(body))
		if err == nil {
			l.acknowledged(ack{message: newMessage(int(sent.QueueID), sent.Offset, body), producer: name, port: portOf(sent.ID), began: began})
		}
		return err == nil
	}
	return func(ctx context.Context, conn *client.Conn) {
		for send(ctx, conn) && pause(ctx, rand.N(3*time.Millisecond)) {
		}
	}
}

func (l *load) reader(name string, queue int) part {
	read := place{queue: queue}
	return func(ctx context.Context, conn *client.Conn) {
		for next := max(read.offset-reread, 0); ; {
			pulled, err := conn.Pull(ctx, client.Queue{Topic: topic, ID: queue}.PullRequest(next, 32, "*", time.Second))
			if err != nil {
				return
			}
			l.sawEnd(name, read, pulled.Max)
			if pulled.Max < read.offset {
				read.offset = pulled.Max // one complaint is enough
			}
			for _, r := range pulled.Records {
				l.saw(name, newMessage(int(r.QueueID()), r.QueueOffset(), string(r.Body())))
				read.offset = max(read.offset, r.QueueOffset()+1)
			}
			next = pulled.Next
		}
	}
}

// finish stops the producers, and the readers once the quick ones have read all.
func (l *load) finish() {
	l.sending.Lock()
	l.producing.Store(false)
	l.sending.Unlock()
	l.awaitReader(quick)
	l.stop()
}

func (s *set) awaitReader(name string) {
	harness.Eventually(s.tb, name+" has read every acknowledged message", func() bool { return s.hasReadAll(name) })
}
