package budget

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// SmallSendBuffer is how much any socket may have unsent. Left alone, Linux takes largeSendBuffer for a client that
	// does not read. Bytes in flight are not limited, so a small buffer costs a healthy client only more wake-ups.
	SmallSendBuffer = 32 << 10
	largeSendBuffer = 4 << 20

	// smallReceiveBuffer is Linux's default. With less, a sender on loopback waits for timers, since its segments are that large.
	smallReceiveBuffer = 128 << 10
	// smallWindow is the payload that fits in it, beside the kernel's own overhead.
	smallWindow = smallReceiveBuffer / 2
	// maxWindow only ends the doubling. The kernel's limit is half of tcp_rmem's maximum.
	maxWindow = 256 << 20
	// minRoundTrip lets a window on a fast network also cover the time that its reader spends on other work.
	minRoundTrip = 5 * time.Millisecond

	// lockReceiveBuffer is SOCK_RCVBUF_LOCK, the bit of SO_BUF_LOCK that turns off the kernel's autotuning.
	lockReceiveBuffer = 2
)

// A Conn is a TCP connection. Any goroutine may call its methods.
type Conn interface {
	// Control is that of syscall.RawConn.
	Control(use func(fd uintptr)) error
	Close() error
}

// A Socket sizes the kernel's buffers for one connection. Its owner does the reads and writes, and reports them.
//
// Left alone, Linux grows a receive buffer to many MiB, and the client can fill that once the process stops reading.
// So the buffer is locked, and grown here by the same rule. Before Linux 5.14 a locked buffer cannot grow
// beyond rmem_max, which is too little for a long path. There it stays unlocked, and counts once it has stalled.
type Socket struct {
	all     *Sockets
	conn    Conn
	evicted func()

	// reads counts the beginnings and the ends of reads, so it is odd during one.
	reads atomic.Uint32
	// window is the payload that the receive buffer holds, or 0 if the kernel tunes it.
	window atomic.Int64
	// The reader has received these bytes since that time.
	received int64
	since    time.Time

	// Reviews have found reads at lastReads so many times in a row.
	lastReads     uint32
	unreadReviews int

	mu            sync.Mutex
	send, receive largeBuffer
	closed        bool
}

// A largeBuffer is what a socket has of the share, in one direction.
type largeBuffer struct {
	size int64
	// used says that the buffer has been needed since the last review.
	used bool
}

func newSocket(all *Sockets, conn Conn, evicted func()) *Socket {
	s := &Socket{all: all, conn: conn, evicted: evicted, since: time.Now()}
	s.set(unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, SmallSendBuffer)
	if s.set(unix.SOL_SOCKET, unix.SO_BUF_LOCK, lockReceiveBuffer) {
		s.shrinkReceiveBuffer()
	}
	return s
}

// set reports whether the kernel has the option. The next read or write reports a closed socket.
func (s *Socket) set(level, option, value int) (ok bool) {
	_ = s.conn.Control(func(fd uintptr) { ok = unix.SetsockoptInt(int(fd), level, option, value) == nil })
	return ok
}

// get returns an option of SOL_SOCKET, or 0 for a closed socket.
func (s *Socket) get(option int) int64 {
	var value int
	_ = s.conn.Control(func(fd uintptr) { value, _ = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, option) })
	return int64(value)
}

// unread is the memory of the packets that wait in the socket, which is the first field of SO_MEMINFO.
func (s *Socket) unread() int64 { return s.get(unix.SO_MEMINFO) }

func (s *Socket) unsent() (bytes int) {
	_ = s.conn.Control(func(fd uintptr) { bytes, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQNSD) })
	return bytes
}

func (s *Socket) roundTrip() (rtt time.Duration) {
	_ = s.conn.Control(func(fd uintptr) {
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			rtt = time.Duration(info.Rtt) * time.Microsecond
		}
	})
	return rtt
}

// BeforeWrite gets a large send buffer for a write of size bytes, if it needs one and the share has room.
func (s *Socket) BeforeWrite(size int) {
	if size <= SmallSendBuffer {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.send.used = true
	if s.send.size == 0 && !s.closed && addWithin(&s.all.sending, largeSendBuffer, s.all.half) {
		s.send.size = largeSendBuffer
		s.set(unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, largeSendBuffer)
	}
}

// BeforeRead says that the process is waiting for the client, so the socket is not stalled.
func (s *Socket) BeforeRead() { s.reads.Add(1) }

// AfterRead takes the size of a read. It doubles a window that the client has filled within two round trips.
func (s *Socket) AfterRead(size int) {
	s.reads.Add(1)
	s.received += int64(size)
	window := s.window.Load()
	if window == 0 || s.received < window {
		return
	}
	now := time.Now()
	took := now.Sub(s.since)
	s.received, s.since = 0, now

	s.mu.Lock()
	defer s.mu.Unlock()
	s.receive.used = true
	if !s.closed && window < maxWindow && (took <= 2*minRoundTrip || took <= 2*s.roundTrip()) {
		s.growReceiveBuffer()
	}
}

// growReceiveBuffer leaves at least as much of the share to others as this socket then has.
func (s *Socket) growReceiveBuffer() {
	all := s.all
	more := smallReceiveBuffer + s.receive.size
	if s.receive.size+more > all.half-all.receiving.Load()-more {
		all.noteDenied(s.receive.size)
		return
	}
	// SO_RCVBUF stops at rmem_max, which is often 208 KiB. SO_RCVLOWAT makes an unlocked
	// buffer large enough for so many bytes, up to the limit of autotuning, and the size stays.
	window := 2 * s.window.Load()
	s.window.Store(window)
	s.set(unix.SOL_SOCKET, unix.SO_BUF_LOCK, 0)
	s.set(unix.SOL_SOCKET, unix.SO_RCVLOWAT, int(window))
	s.set(unix.SOL_SOCKET, unix.SO_RCVLOWAT, 1)
	s.set(unix.SOL_SOCKET, unix.SO_BUF_LOCK, lockReceiveBuffer)

	// The kernel has chosen the size, by the overhead of this client's packets.
	more = max(s.get(unix.SO_RCVBUF)-smallReceiveBuffer-s.receive.size, 0)
	if addWithin(&all.receiving, more, all.half) {
		s.receive.size += more
	} else {
		s.shrinkReceiveBuffer()
	}
}

func (s *Socket) shrinkReceiveBuffer() {
	s.set(unix.SOL_SOCKET, unix.SO_RCVBUF, smallReceiveBuffer/2) // the kernel doubles it
	s.window.Store(smallWindow)
	s.all.receiving.Add(-s.receive.size)
	s.receive.size = 0
}

// shrinkUnusedBuffers gives back the large buffers that are empty and out of use. A receive buffer goes only if a smaller
// one could not grow: TCP cannot take back a window, so the client's next burst may wait for one retransmission.
func (s *Socket) shrinkUnusedBuffers(smallestDenied int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.send.size > 0 && !s.send.used && s.unsent() <= SmallSendBuffer {
		s.set(unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, SmallSendBuffer)
		s.all.sending.Add(-s.send.size)
		s.send.size = 0
	}
	if s.receive.size > smallestDenied && !s.receive.used && s.unread() == 0 {
		s.shrinkReceiveBuffer()
	}
	s.send.used, s.receive.used = false, false
}

// reviewReads reports whether input has stalled in the socket, and how much of it no large buffer accounts for.
func (s *Socket) reviewReads() (bytes int64, isStalled bool) {
	reads := s.reads.Load()
	if reads != s.lastReads || reads%2 == 1 {
		s.lastReads, s.unreadReviews = reads, 0
		return 0, false
	}
	s.unreadReviews++
	if s.unreadReviews < stallReviews {
		return 0, false
	}
	unread := s.unread()
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(unread-s.receive.size, 0), unread > 0
}

// Close closes the connection. The kernel tries for at most timeout to deliver what is unsent, since no budget counts that.
func (s *Socket) Close(timeout time.Duration) {
	if s.unsent() > 0 {
		s.set(unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(max(timeout.Milliseconds(), 1)))
	}
	_ = s.conn.Close() // it fails only if it is closed already
	s.all.remove(s)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all.sending.Add(-s.send.size)
	s.all.receiving.Add(-s.receive.size)
	s.send, s.receive, s.closed = largeBuffer{}, largeBuffer{}, true
}

// Reset closes the connection, and drops what is unsent.
func (s *Socket) Reset() {
	if s.unsent() > 0 {
		_ = s.conn.Control(func(fd uintptr) { // both fail only if it is closed already
			_ = unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
		})
	}
	s.Close(0)
}
