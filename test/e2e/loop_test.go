package e2e

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
	"github.com/uringmq/uringmq/uring"
)

// spareQueue takes the sends that only get a connection to a loop.
var spareQueue = client.Queue{Topic: queue.Topic, ID: 3}

func withLoops(count int) func(*fixture) {
	return func(f *fixture) {
		f.config.Loops = count
		if count == 0 {
			return
		}
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		ring, err := uring.NewForThread(1)
		if err != nil {
			harness.Lacks(f.t, err)
		}
		must(f.t, ring.Close())
	}
}

// onLoops counts the connections that are with a loop.
func (f *fixture) onLoops() int {
	conn := f.dial(f.at.Broker)
	defer conn.Close()
	info, err := conn.RuntimeInfo(f.t.Context())
	must(f.t, err)
	count, err := strconv.Atoi(info["uringmqLoopConnections"])
	must(f.t, err)
	return count
}

// moveToLoop gives the fixture a connection that is with a loop, if it has asked for loops.
func (f *fixture) moveToLoop() {
	if f.config.Loops == 0 {
		return
	}
	f.Close()
	f.Conn = f.dial(f.at.Broker)
	harness.Eventually(f.t, "the connection is with a loop", func() bool {
		_, err := f.Send(f.t.Context(), spareQueue, nil, []byte("b")) // A short StoreTimeout may fail it.
		return err == nil && f.onLoops() == 1
	})
}

// A pipe is a connection that writes requests ahead of their responses, and checks each response against its request.
type pipe struct {
	*net.TCPConn
	name   string
	queue  client.Queue
	reader *wire.Reader
	frames []byte
	opaque int32
	// awaited has the requests that lack their responses, and acked the body for each offset that a response has named.
	awaited map[int32]expectation
	acked   map[int]string
	// sent has the bodies of the good sends, in their order.
	sent []string
}

type expectation struct {
	code int
	body string
}

// pipes returns connections that are all with loops. They share the queues before spareQueue.
func (f *fixture) pipes(count int) (all []*pipe) {
	for i := range count {
		p := &pipe{
			TCPConn: f.socket(), name: strconv.Itoa(i), queue: client.Queue{Topic: queue.Topic, ID: i % spareQueue.ID},
			awaited: map[int32]expectation{}, acked: map[int]string{},
		}
		p.reader = wire.NewReader(p)
		must(f.t, p.SetDeadline(time.Now().Add(time.Minute)))
		all = append(all, p)
	}
	harness.Eventually(f.t, "the connections are with loops", func() bool {
		for _, p := range all {
			p.add(spareQueue.SendRequest(nil, []byte("b")), expectation{})
			must(f.t, p.exchange(0))
		}
		return f.onLoops() == count
	})
	return all
}

func (p *pipe) add(r client.Request, want expectation) {
	p.opaque++
	r.Opaque = p.opaque
	p.frames = r.Encode(p.frames)
	if !r.IsOneWay() {
		p.awaited[r.Opaque] = want
	}
}

func (p *pipe) nextBody() string {
	body := fmt.Sprint(p.name, ":", len(p.sent))
	p.sent = append(p.sent, body)
	return body
}

func (p *pipe) addSends(count int) {
	for range count {
		body := p.nextBody()
		p.add(p.queue.SendRequest(nil, []byte(body)), expectation{body: body})
	}
}

// addAny adds mostly what a loop takes, so that the connection keeps returning to it.
func (p *pipe) addAny(random *rand.Rand) {
	switch n := random.IntN(100); {
	case n == 0:
		p.add(p.queue.SendRequest(nil, nil), expectation{code: wire.IllegalMessage})
	case n == 1:
		p.add(p.queue.SendRequest(nil, make([]byte, 100<<10)), expectation{code: wire.IllegalMessage})
	case n == 2:
		p.add(request(wire.Heartbeat, fmt.Sprintf(`{"clientID":%q,"producerDataSet":[{"groupName":"p"}]}`, p.name)), expectation{})
	case n == 3:
		p.add(spareQueue.PullRequest(0, 1, "*", time.Minute), expectation{})
	case n < 15:
		oneWay := p.queue.SendRequest(nil, []byte(p.nextBody()))
		oneWay.Flag = wire.FlagOneWay
		p.add(oneWay, expectation{})
	case n < 25:
		first, second := p.nextBody(), p.nextBody()
		batch := batchRequest(slices.Concat(batchEntry(0, first, ""), batchEntry(0, second, "")))
		p.add(with(batch, "e", strconv.Itoa(p.queue.ID)), expectation{body: first})
	default:
		p.addSends(1)
	}
}

// exchange writes what has been added, and reads responses until at most ahead are missing.
func (p *pipe) exchange(ahead int) error {
	n, err := p.Write(p.frames)
	p.frames = p.frames[n:]
	for err == nil && len(p.awaited) > ahead {
		err = p.readOne()
	}
	return err
}

func (p *pipe) readOne() error {
	var response wire.Command
	if err := p.reader.Read(&response); err != nil {
		return err
	}
	want, ok := p.awaited[response.Opaque]
	if !ok || response.Code != want.code {
		return fmt.Errorf("request %d of connection %s (awaited: %v) got %d %q, want %d", response.Opaque, p.name, ok, response.Code, response.Remark, want.code)
	}
	delete(p.awaited, response.Opaque)
	if want.body == "" {
		return nil
	}
	offset, err := strconv.Atoi(string(response.Field("queueOffset")))
	p.acked[offset] = want.body
	return err
}

// finish reads to the end of the stream, which must follow the last response.
func (p *pipe) finish() error {
	err := p.CloseWrite()
	for err == nil {
		err = p.readOne()
	}
	if !errors.Is(err, io.EOF) || len(p.awaited) > 0 {
		return fmt.Errorf("connection %s lacks %d responses: %w", p.name, len(p.awaited), err)
	}
	return nil
}

// stores checks that the queues have what the pipes have sent, in each one's order, and where the responses said.
func (f *fixture) stores(pipes []*pipe) {
	f.t.Helper()
	counts, stored := map[client.Queue]int{}, map[client.Queue][]string{}
	for _, p := range pipes {
		counts[p.queue] += len(p.sent)
	}
	for q, count := range counts {
		for len(stored[q]) < count {
			records := f.pull(q.PullRequest(int64(len(stored[q])), 1000, "*", time.Minute)).Records
			if len(records) == 0 {
				f.t.Fatalf("%v has %d of %d messages", q, len(stored[q]), count)
			}
			stored[q] = append(stored[q], strings.Fields(bodies(records))...)
		}
	}
	for _, p := range pipes {
		all := stored[p.queue]
		own := slices.DeleteFunc(slices.Clone(all), func(body string) bool { return !strings.HasPrefix(body, p.name+":") })
		if !slices.Equal(own, p.sent) {
			f.t.Fatalf("connection %s has sent %d messages, and its queue has %.200q", p.name, len(p.sent), strings.Join(own, " "))
		}
		for offset, body := range p.acked {
			if offset >= len(all) || all[offset] != body {
				f.t.Fatalf("%s is not at offset %d, as its response said", body, offset)
			}
		}
	}
}

func TestLoopsRespondOnceToEachRequestAndKeepTheOrder(t *testing.T) {
	t.Parallel()
	for _, mode := range []flush.Mode{flush.Sync, flush.Async, flush.Memory} {
		t.Run(string(mode), func(t *testing.T) {
			f := newFixture(t, store.Options{Flush: mode}, withLoops(3), func(f *fixture) {
				f.config.MaxFrameSize, f.config.StoreTimeout = 64<<10, time.Minute
			})
			pipes := f.pipes(12)
			var sending sync.WaitGroup
			for i, p := range pipes {
				sending.Go(func() {
					random := rand.New(rand.NewPCG(uint64(i), 0))
					var err error
					for round := 0; round < 100 && err == nil; round++ {
						for range 1 + random.IntN(4) {
							p.addAny(random)
						}
						err = p.exchange(random.IntN(4))
					}
					if err := errors.Join(err, p.finish()); err != nil {
						t.Error(err)
					}
				})
			}
			sending.Wait()
			f.stores(pipes)
		})
	}
}

func TestAClientThatDoesNotReadHoldsUpNoOtherOnItsLoop(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{Flush: flush.Async}, withLoops(1), func(f *fixture) { f.config.StoreTimeout = time.Minute })
	pipes := f.pipes(2)
	stuck, healthy := pipes[0], pipes[1]
	must(t, stuck.SetWriteBuffer(64<<10))
	var err error
	for err == nil {
		if len(stuck.sent) > 200_000 {
			t.Fatal("the broker keeps reading a client that takes no responses")
		}
		stuck.addSends(20)
		must(t, stuck.SetWriteDeadline(time.Now().Add(300*time.Millisecond)))
		err = stuck.exchange(len(stuck.awaited))
		healthy.addSends(1)
		must(t, healthy.exchange(0))
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal(err)
	}

	// Once it does read, nothing is missing.
	must(t, stuck.SetDeadline(time.Now().Add(time.Minute)))
	written := make(chan error, 1)
	go func() {
		_, err := stuck.Write(stuck.frames)
		written <- err
	}()
	for len(stuck.awaited) > 0 {
		must(t, stuck.readOne())
	}
	must(t, errors.Join(<-written, stuck.finish(), healthy.finish()))
	f.stores(pipes)
}

func TestOnlyASilentConnectionOfALoopIsIdle(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{Flush: flush.Async}, withLoops(1))
	f.config.IdleTimeout = time.Second
	f.restart()
	pipes := f.pipes(2)
	busy, silent, ended := pipes[0], pipes[1], make(chan error, 1)
	go func() { ended <- silent.readOne() }()
	send := func() {
		busy.addSends(1)
		must(t, busy.exchange(0))
	}
	harness.Eventually(t, "the silent connection is closed", func() bool {
		send()
		return len(ended) > 0
	})
	if err := <-ended; !errors.Is(err, io.EOF) {
		t.Errorf("the silent connection got %v", err)
	}
	send()
}

func TestAStopRespondsToExactlyTheSendsThatLoopsHaveStored(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withLoops(2), func(f *fixture) { f.config.StoreTimeout = time.Minute })
	pipes := f.pipes(6)
	var sending sync.WaitGroup
	for _, p := range pipes {
		sending.Go(func() {
			var err error
			for err == nil {
				p.addSends(5)
				err = p.exchange(0)
			}
			if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) {
				t.Error(err)
			}
			_ = p.Close() // The broker lingers until then.
			p.sent = p.sent[:len(p.acked)]
		})
	}
	f.await(queue, 50)
	f.restart()
	sending.Wait()
	f.stores(pipes)
}

func TestAConsumerLeavesItsLoopAndAProducerReturns(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withLoops(1))
	f.moveToLoop()
	for range 20 {
		if got := bodies(f.pull(spareQueue.PullRequest(0, 1, "*", 0)).Records); got != "b" {
			t.Fatalf("got %q", got)
		}
	}
	if count := f.onLoops(); count != 0 {
		t.Errorf("%d connections are with a loop", count)
	}
	sends := 0
	harness.Eventually(t, "the connection is with a loop again", func() bool {
		f.sendMany(8, "b")
		sends += 8
		return f.onLoops() == 1
	})
	if got := f.pull(queue.PullRequest(0, 1, "*", 0)).Max; got != int64(sends) {
		t.Errorf("the queue has %d of %d messages", got, sends)
	}
}

func TestAsyncSendersGoToLoopsOnlyIfTheyAreMany(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{Flush: flush.Async, IO: disk.Uring}, withLoops(1), withLoops(0))
	send := func(conn *client.Conn) { // often enough to move it, whatever its score was
		for range 64 {
			if _, err := conn.Send(t.Context(), queue, nil, []byte("b")); err != nil {
				t.Error(err)
				return
			}
		}
	}
	send(f.Conn)
	if count := f.onLoops(); count != 0 {
		t.Errorf("%d connections are with loops, and one sends", count)
	}
	many := []*client.Conn{f.Conn}
	for len(many) < 16 {
		many = append(many, f.dial(f.at.Broker))
	}
	harness.Eventually(t, "all are with loops", func() bool {
		var sending sync.WaitGroup
		for _, conn := range many {
			sending.Go(func() { send(conn) })
		}
		sending.Wait()
		return f.onLoops() == len(many)
	})
	harness.Eventually(t, "the one that goes on alone has left its loop", func() bool {
		send(f.Conn)
		return f.onLoops() < len(many)
	})
}
