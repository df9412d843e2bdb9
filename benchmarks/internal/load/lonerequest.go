package load

import (
	"cmp"
	"net"
	"syscall"
)

// A loneRequest writes a socket's only request in flight, and parks until the response is there.
// Go would first try a read, which then is bound to fail, and is one system call in three.
type loneRequest struct {
	socket *socket
	raw    syscall.RawConn
	// step is writeOnce, bound ahead of time so that no request allocates.
	step func(uintptr) bool
	err  error
}

// newLoneRequest returns nil under TLS, which has buffers of its own.
func newLoneRequest(s *socket) *loneRequest {
	plain, ok := s.conn.(*net.TCPConn)
	if !ok {
		return nil
	}
	r := &loneRequest{socket: s}
	r.raw, _ = plain.SyscallConn() // it fails only for a nil connection
	r.step = r.writeOnce
	return r
}

// flushAndPark writes from within RawConn.Read, which begins by forgetting that the socket was readable.
// A response to an earlier write could arrive before that, and would wake nobody.
func (r *loneRequest) flushAndPark() error {
	renewDeadline(&r.socket.readRenewed, r.socket.conn.SetReadDeadline)
	err := r.raw.Read(r.step)
	return cmp.Or(r.err, err)
}

// writeOnce is called again once the socket is readable, unless it reports done.
func (r *loneRequest) writeOnce(uintptr) (done bool) {
	if len(r.socket.out) == 0 {
		return true
	}
	r.err = r.socket.flush()
	return r.err != nil
}
