package e2e

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

const closedForNotReading = "does not read its responses"

func withLeastMemory(f *fixture) { f.config.Memory = leastMemory }

// withShortTimeouts is for a test that waits for a slow client to be closed, or for a request to be denied memory.
func withShortTimeouts(f *fixture) {
	f.config.SlowTimeout, f.config.MemoryTimeout = 200*time.Millisecond, 500*time.Millisecond
}

// stuckAfter sends requests on a connection that nobody reads.
func (f *fixture) stuckAfter(requests ...client.Request) *net.TCPConn {
	var frames []byte
	for _, r := range requests {
		frames = r.Encode(frames)
	}
	socket := f.socket()
	_, err := socket.Write(frames)
	must(f.t, err)
	return socket
}

// awaitResponse returns once the broker has begun to respond on a socket, or has closed it.
func awaitResponse(socket net.Conn) { _, _ = socket.Read(make([]byte, 1)) }

func producing(id string, groups ...string) client.Request {
	return request(wire.Heartbeat, fmt.Sprintf(`{"clientID":%q,"producerDataSet":[{"groupName":"%s"}]}`, id, strings.Join(groups, `"},{"groupName":"`)))
}

func noise(size int) string {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(b) // it never fails
	return string(b)
}

func TestProducersThatDoNotReadDelayNoOtherCheck(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, func(f *fixture) {
		f.config.Transactions = transactions.Config{Interval: 100 * time.Millisecond, MaxChecks: 15}
	})
	last := client.Queue{Topic: "t", ID: 1}
	for i, group := range []string{"first", "second"} {
		requests := []client.Request{producing(group, group)}
		for range 1000 {
			requests = append(requests, queue.SendRequest(properties("TRAN_MSG=true PGROUP="+group), make([]byte, 8<<10)))
		}
		f.stuckAfter(append(requests, last.SendRequest(nil, []byte("stored")))...)
		f.await(last, i+1)
	}
	f.do(producing("healthy", "third"))
	f.sendWith(queue, "open", "TRAN_MSG=true PGROUP=third")
	harness.Eventually(t, "three checks arrive", func() bool { return len(f.Notices) >= 3 || f.log.has(closedForNotReading) })
	if f.log.has(closedForNotReading) {
		t.Error("the checks have waited until a stuck producer was closed")
	}
}

// The memory has room for one such message at a time, and a stuck client is closed only after SlowTimeout.
func TestAPullDoesNotWaitForEachStuckConsumerToBeClosed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withLeastMemory, func(f *fixture) { f.config.SlowTimeout = time.Hour })
	large, pull := noise(4<<20), queue.PullRequest(0, 1, "*", 0)
	f.send("", large)
	for range 100 {
		f.stuckAfter(pull, pull, pull)
	}
	for range 2 {
		if bodies(f.pull(pull).Records) != large {
			t.Error("the message has changed")
		}
	}
}

// Each consumer pauses in its responses while the others want the memory, so most responses are read again.
func TestPreemptedResponsesArriveWhole(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*fixture){"plain": func(*fixture) {}, "TLS": withMutualTLS(harness.NewCertificates(t))} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, store.Options{}, withLeastMemory, change, func(f *fixture) { f.config.SlowTimeout = time.Hour })
			f.send("", noise(4<<20))
			for size := range 200 {
				f.send("", noise(5000+size))
			}
			pulls := []client.Request{queue.PullRequest(0, 1, "*", 0), queue.PullRequest(1, 200, "*", 0)}
			pulls[1].Opaque = 1
			want := [][]byte{f.do(pulls[0]).Body, f.do(pulls[1]).Body}
			var consumers sync.WaitGroup
			defer consumers.Wait()
			for range 16 {
				socket, err := f.id.Dial(t.Context(), f.at.Broker.String())
				must(t, err)
				consumers.Go(func() {
					defer func() { _ = socket.Close() }()
					_, err := socket.Write(pulls[1].Encode(pulls[0].Encode(nil)))
					reader := wire.NewReader(&pausing{Reader: socket})
					for range pulls {
						var response wire.Command
						if err == nil {
							err = reader.Read(&response)
						}
						if err != nil || !bytes.Equal(response.Body, want[response.Opaque]) {
							t.Errorf("pull %d got %d bytes, %v", response.Opaque, len(response.Body), err)
						}
					}
				})
			}
		})
	}
}

// A pausing reader sleeps after each MiB.
type pausing struct {
	io.Reader
	left int
}

func (p *pausing) Read(b []byte) (int, error) {
	if p.left <= 0 {
		time.Sleep(100 * time.Millisecond)
		p.left = 1 << 20
	}
	n, err := p.Reader.Read(b)
	p.left -= n
	return n, err
}

func TestAStopDoesNotWaitForAllThatASlowConsumerHasAskedFor(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, func(f *fixture) {
		f.config.StopTimeout, f.config.LingerTimeout = 200*time.Millisecond, time.Millisecond
	})
	f.send("", noise(4<<20))
	const pulls = 40
	socket := f.stuckAfter(slices.Repeat([]client.Request{queue.PullRequest(0, 1, "*", 0)}, pulls)...)
	awaitResponse(socket)
	read := make(chan int64)
	go func() {
		n, _ := io.Copy(io.Discard, &pausing{Reader: socket}) // it ends with a reset
		read <- n
	}()
	must(t, f.stop())
	if n := <-read; n > pulls/2*4<<20 {
		t.Errorf("the stop has waited for %d MiB", n>>20)
	}
}

func TestSendsThatStallLeaveTheQueueForMemoryTogether(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withLeastMemory, withShortTimeouts)
	frame := queue.SendRequest(nil, make([]byte, 4<<20)).Encode(nil)
	const stallsAt, stalled = 3 << 20, 30
	usable := make(chan bool, stalled)
	for range stalled {
		socket := f.socket()
		go func() {
			var busy, next wire.Command
			reader := wire.NewReader(socket)
			_, _ = socket.Write(frame[:stallsAt]) // the read fails too
			if reader.Read(&busy) != nil || busy.Code != wire.Busy || !bytes.Contains(busy.Remark, []byte("--memory")) {
				usable <- false
				return
			}
			_, _ = socket.Write(queue.SendRequest(nil, []byte("next")).Encode(bytes.Clone(frame[stallsAt:])))
			usable <- reader.Read(&next) == nil && next.Code == wire.Success
		}()
	}
	for ended, rejected := 0, 0; rejected < stalled/2; ended++ {
		if ended == stalled {
			t.Fatalf("only %d were rejected by name and could go on", rejected)
		}
		if <-usable {
			rejected++
		}
	}
	harness.Eventually(t, "a large send is stored", func() bool {
		_, err := f.Send(t.Context(), queue, nil, make([]byte, 4<<20))
		return err == nil
	})
}

func TestAStuckMemberKeepsNoOtherFromABroadcastReset(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withShortTimeouts)
	f.send("", noise(4<<20))
	pull := queue.PullRequest(0, 1, "*", 0)
	stuck := f.stuckAfter(joining("a", "BROADCASTING", "CONSUME_PASSIVELY", "*"), pull, pull, pull, pull)
	_, err := io.CopyN(io.Discard, stuck, 4<<10) // which is into the first message
	must(t, err)
	f.do(joining("b", "BROADCASTING", "CONSUME_PASSIVELY", "*"))
	reset := request(wire.ResetOffset, "", "group", "g", "topic", "t", "timestamp", "0", "isForce", "true")
	harness.Eventually(t, "a reset names the member that has missed it", func() bool {
		response, err := f.RoundTrip(t.Context(), reset)
		must(t, err)
		for (<-f.Notices).Code != wire.ResetClientOffset {
		}
		return bytes.Contains(response.Remark, []byte(`"a" has missed it`))
	})
}

func TestARequesterThatDoesNotRespondLeavesRoomForOtherReplies(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	f.do(producing("silent", "p")) // it reads, and never responds
	reply := func(to string) client.Request {
		r := queue.SendRequest(record.AppendProperty(nil, "REPLY_TO_CLIENT", to), make([]byte, 1<<20))
		r.Code = wire.SendReplyV2
		return r
	}
	var replies []client.Request
	for range 70 {
		replies = append(replies, reply("silent"))
	}
	var first wire.Command
	must(t, wire.NewReader(f.stuckAfter(replies...)).Read(&first))
	if !bytes.Contains(first.Remark, []byte("the limit for one (--memory)")) {
		t.Errorf("the first response is %q", first.Remark)
	}
	f.rejects(reply("absent"), wire.SystemError, "no producer with that id")
}

func TestABodyOfTooManyValuesIsNotDecoded(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	values := strings.Repeat("{},", 1<<20) + "{}"
	f.rejects(request(wire.Heartbeat, `{"clientID":"c","producerDataSet":[`+values+`]}`), wire.BadParameter, "values, more than the limit")
	f.on(f.at.Namesrv).rejects(request(wire.RegisterTopic, `{"queueDatas":[`+values+`]}`, "topic", "t"), wire.BadParameter, "values, more than the limit")
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestUnreadListingsStayWithinTheBudget(t *testing.T) {
	f := newFixture(t, store.Options{}, withLeastMemory, withShortTimeouts)
	groups := make([]string, 3000)
	for i := range groups {
		groups[i] = strconv.Itoa(i)
	}
	f.do(producing(strings.Repeat("c", 1000), groups...))
	listing, before := request(wire.GetAllProducers, ""), liveHeap()
	var stuck []net.Conn
	for range 30 {
		stuck = append(stuck, f.stuckAfter(listing, listing))
	}
	for _, socket := range stuck {
		awaitResponse(socket)
	}
	if grown := liveHeap() - before; grown > f.config.Memory/2 {
		t.Errorf("the heap has grown by %d MiB", grown>>20)
	}
	harness.Eventually(t, "a client that reads gets the listing", func() bool {
		response, err := f.Do(t.Context(), listing)
		return err == nil && len(response.Body) > 3<<20
	})
	if !f.log.has(closedForNotReading) {
		t.Error("no stuck client was closed to make room")
	}
}

// socketBytes is what the kernel holds for the clients of a port.
func socketBytes(t *testing.T, port uint16) (unsent, unread int64) {
	table, err := os.ReadFile("/proc/net/tcp")
	must(t, err)
	for line := range strings.Lines(string(table)) {
		if columns := strings.Fields(line); strings.HasSuffix(columns[1], fmt.Sprintf(":%04X", port)) {
			var out, in int64
			_, err := fmt.Sscanf(columns[4], "%x:%x", &out, &in)
			must(t, err)
			unsent, unread = unsent+out, unread+in
		}
	}
	return unsent, unread
}

func TestSocketsOfStuckConsumersStayWithinTheKernelsShare(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withLeastMemory)
	f.send("", noise(512<<10))
	pull := queue.PullRequest(0, 1, "*", 0)
	for range 60 {
		awaitResponse(f.stuckAfter(pull, pull, pull, pull))
	}
	if unsent, _ := socketBytes(t, f.at.Broker.Port()); unsent > f.config.Memory/8 {
		t.Errorf("the sockets hold %d MiB", unsent>>20)
	}
}

// badRoute gets an error that repeats the name, so the responses soon fill a socket.
var badRoute = request(wire.GetRoute, "", "topic", strings.Repeat("?", 1000))

func (f *fixture) socketTo(port netip.AddrPort) net.Conn {
	socket, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(port))
	must(f.t, err)
	f.t.Cleanup(func() { _ = socket.Close() })
	return socket
}

// writeUntilFull repeats frames until the socket takes no more.
func writeUntilFull(socket net.Conn, frames []byte) {
	for err := error(nil); err == nil; {
		_ = socket.SetWriteDeadline(time.Now().Add(200 * time.Millisecond)) // the write fails too
		_, err = socket.Write(frames)
	}
}

// Each client first sends fast, which makes Linux grow its receive buffer. Then it stops reading, so it is no longer read.
func TestSocketsOfUnreadClientsStayWithinTheKernelsShare(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withLeastMemory)
	for name, port := range map[string]netip.AddrPort{"broker": f.at.Broker, "name server": f.at.Namesrv} {
		ignored := client.Request{Header: wire.Header{Flag: wire.FlagResponse}, Body: make([]byte, 200<<10)}.Encode(nil)
		failing := badRoute
		if port == f.at.Broker {
			failing = with(queue.Request(wire.GetMaxOffset), "queueId", strings.Repeat("?", 40))
		}
		var clients sync.WaitGroup
		for range 16 {
			socket := f.socketTo(port)
			for range 100 {
				_, err := socket.Write(ignored)
				must(t, err)
			}
			clients.Go(func() { writeUntilFull(socket, bytes.Repeat(failing.Encode(nil), 100)) })
		}
		clients.Wait()
		if _, unread := socketBytes(t, port.Port()); unread > f.config.Memory/16+16*128<<10 {
			t.Errorf("the sockets of the %s hold %d MiB", name, unread>>20)
		}
	}
}

func TestHTTPSocketsHoldLittleInput(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	writeUntilFull(f.httpSocket(""), bytes.Repeat([]byte("GET /metrics HTTP/1.1\r\nHost: h\r\n\r\n"), 1000))
	if _, unread := socketBytes(t, f.at.HTTP.Port()); unread > 32<<10 {
		t.Errorf("the socket holds %d KiB", unread>>10)
	}
}

// These clients get no large buffers, but together their small ones exceed the share.
func TestStalledSocketsBeyondTheKernelsShareAreReset(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withLeastMemory, withShortTimeouts)
	var clients sync.WaitGroup
	for range 120 {
		socket := f.socketTo(f.at.Namesrv)
		clients.Go(func() { writeUntilFull(socket, badRoute.Encode(nil)) })
	}
	clients.Wait()
	harness.Eventually(t, "the sockets fit their share", func() bool {
		_, unread := socketBytes(t, f.at.Namesrv.Port())
		return unread <= f.config.Memory/16 && f.log.has("the memory for sockets is full (--memory)")
	})
	f.on(f.at.Namesrv).do(request(wire.GetRoute, "", "topic", "t"))
}

func TestAStuckConsumerIsClosedThoughNobodyWaits(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, func(f *fixture) { f.config.StuckTimeout = 200 * time.Millisecond })
	f.send("", noise(4<<20))
	f.stuckAfter(slices.Repeat([]client.Request{queue.PullRequest(0, 1, "*", 0)}, 4)...)
	f.shows(`uringmq_refusals_total{.*cause="slow_reader"} 1`)
}
