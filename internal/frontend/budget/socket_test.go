package budget

import (
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A pair is both ends of a connection. The tests run the reviews themselves.
type pair struct {
	*Socket
	t                *testing.T
	client, accepted *net.TCPConn
	wasEvicted       bool
}

func connect(t *testing.T, all *Sockets) *pair {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer func() { _ = listener.Close() }()
	p := &pair{t: t}
	p.client, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	must(t, err)
	accepted, err := listener.AcceptTCP()
	must(t, err)
	raw, err := accepted.SyscallConn()
	must(t, err)
	p.accepted = accepted
	p.Socket = all.Add(struct {
		syscall.RawConn
		io.Closer
	}{raw, accepted}, func() { p.wasEvicted = true })
	t.Cleanup(func() {
		p.Reset()
		_ = p.client.Close()
	})
	if p.window.Load() == 0 {
		t.Skip("this kernel has no SO_BUF_LOCK")
	}
	return p
}

// readFast reports reads that fill the window at once, so many times.
func (p *pair) readFast(times int) {
	for range times {
		p.since = time.Now().Add(time.Hour)
		p.BeforeRead()
		p.AfterRead(int(p.window.Load()))
	}
}

// stall leaves input in the socket.
func (p *pair) stall(bytes int) {
	_, err := p.client.Write(make([]byte, bytes))
	must(p.t, err)
	raw, err := p.accepted.SyscallConn()
	must(p.t, err)
	must(p.t, raw.Read(func(uintptr) bool { return p.unread() >= int64(bytes) }))
}

func TestReceiveBuffersGrowWithinTheShare(t *testing.T) {
	all := NewSockets(16<<20, time.Hour)
	var sizes []int64
	var total int64
	var pairs []*pair
	for range 20 {
		p := connect(t, all)
		p.readFast(20)
		size := p.get(unix.SO_RCVBUF)
		pairs, sizes, total = append(pairs, p), append(sizes, size), total+size-smallReceiveBuffer
	}
	if sizes[0] < 2<<20 || sizes[1] < 1<<20 || total > 8<<20 || total != all.receiving.Load() {
		t.Errorf("the buffers are %v, and %d bytes are counted", sizes, all.receiving.Load())
	}

	// The others fall idle, and the last one still wants more.
	last := pairs[len(pairs)-1]
	for range 3 {
		all.review()
		last.readFast(20)
	}
	if first, grown := pairs[0].get(unix.SO_RCVBUF), last.get(unix.SO_RCVBUF); first != smallReceiveBuffer || grown < 2<<20 {
		t.Errorf("the idle socket has %d bytes, and the busy one %d", first, grown)
	}
	last.BeforeWrite(1 << 20)
	last.Reset()
	if all.receiving.Load() != 0 || all.sending.Load() != 0 {
		t.Errorf("%d and %d bytes are still counted", all.receiving.Load(), all.sending.Load())
	}
}

// transfer sends bytes from the client, and reads them without reporting the reads.
func (p *pair) transfer(size int) {
	go func() { _, _ = p.client.Write(make([]byte, size)) }() // the read fails too
	_, err := io.ReadFull(p.accepted, make([]byte, size))
	must(p.t, err)
}

// The client still believes in the large window.
func TestAClientGoesOnAfterItsBufferHasShrunk(t *testing.T) {
	all := NewSockets(64<<20, time.Hour)
	p := connect(t, all)
	p.readFast(6)
	p.transfer(16 << 20)
	all.review()
	all.noteDenied(0)
	all.review()
	p.transfer(16 << 20)
	if got := p.get(unix.SO_RCVBUF); got != smallReceiveBuffer {
		t.Errorf("the buffer has %d bytes", got)
	}
}

func TestTheKernelDoesNotGrowAReceiveBuffer(t *testing.T) {
	p := connect(t, NewSockets(0, time.Hour))
	p.transfer(32 << 20)
	if got := p.get(unix.SO_RCVBUF); got != smallReceiveBuffer {
		t.Errorf("the buffer has %d bytes", got)
	}
}

func TestAnIdleReceiveBufferStaysWhileOnlyALargerOneWantsMore(t *testing.T) {
	all := NewSockets(16<<20, time.Hour)
	idle, busy := connect(t, all), connect(t, all)
	idle.readFast(3)
	for range 3 {
		busy.readFast(20)
		all.review()
	}
	if got := idle.get(unix.SO_RCVBUF); got < 512<<10 {
		t.Errorf("the buffer has %d bytes", got)
	}
}

func TestTheSocketsThatStalledFirstAreReset(t *testing.T) {
	all := NewSockets(2*50<<10, time.Hour) // room for one of them
	idle, reading, first := connect(t, all), connect(t, all), connect(t, all)
	reading.BeforeRead()
	reading.stall(30 << 10)
	first.stall(30 << 10)
	for range 2 * stallReviews {
		all.review()
	}
	second := connect(t, all)
	second.stall(30 << 10)
	for range stallReviews {
		if first.wasEvicted {
			t.Fatal("a socket was reset while the share had room")
		}
		all.review()
	}
	if !first.wasEvicted || first.unread() != 0 || second.wasEvicted || idle.wasEvicted || reading.wasEvicted {
		t.Errorf("reset: first %v, second %v, idle %v, reading %v", first.wasEvicted, second.wasEvicted, idle.wasEvicted, reading.wasEvicted)
	}
}
