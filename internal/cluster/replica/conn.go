package replica

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// A conn is a connection between two nodes. It may have one receiver, and any number of senders.
type conn struct {
	socket  net.Conn
	reader  *bufio.Reader
	payload []byte
	limit   int
	version int
	// ownAddress goes into each welcome.
	ownAddress string
	sending    wait.SlowLock
}

func newConn(socket net.Conn) *conn {
	c := &conn{socket: socket, limit: maxMessageSize}
	c.reader = bufio.NewReader(readFunc(func(b []byte) (int, error) {
		_ = socket.SetReadDeadline(time.Now().Add(linkTimeout)) // if it is closed, the read says so
		return socket.Read(b)
	}))
	return c
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(b []byte) (int, error) { return f(b) }

func (c *conn) close() { _ = c.socket.Close() } // the other node notices what it has missed

// closeWith closes the connection when ctx ends, or when the returned function is called.
func (c *conn) closeWith(ctx context.Context) (closeNow func()) {
	stop := context.AfterFunc(ctx, c.close)
	return func() {
		stop()
		c.close()
	}
}

func (c *conn) send(k kind, head, body []byte) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	_ = c.socket.SetWriteDeadline(time.Now().Add(writeTimeout)) // if it is closed, the write says so
	buffers := net.Buffers{append(be.AppendUint32([]byte{byte(k)}, uint32(len(head)+len(body))), head...)}
	if len(body) > 0 {
		buffers = append(buffers, body)
	}
	_, err := buffers.WriteTo(c.socket)
	return err
}

// receive returns a payload that lasts until the next call. Its memory grows only as bytes arrive.
func (c *conn) receive() (kind, []byte, error) {
	var prefix [5]byte
	if _, err := io.ReadFull(c.reader, prefix[:]); err != nil {
		return 0, nil, err
	}
	size := int(be.Uint32(prefix[1:]))
	if size > c.limit {
		return 0, nil, fmt.Errorf("a message of %d bytes is beyond the limit: is that a replica port?", size)
	}
	for c.payload = c.payload[:0]; len(c.payload) < size; {
		have := len(c.payload)
		c.payload = slices.Grow(c.payload, min(size-have, 64<<10))
		c.payload = c.payload[:min(size, cap(c.payload))]
		if _, err := io.ReadFull(c.reader, c.payload[have:]); err != nil {
			return 0, nil, err
		}
	}
	return kind(prefix[0]), c.payload, nil
}

func errUnexpected(k kind) error {
	return fmt.Errorf("an unexpected or malformed message of kind %q", k)
}

func sendJSON[T proof | hello | welcome | []offsets.Entry | memberList | store.Hole | store.RepairRequest](c *conn, k kind, v T) error {
	payload, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return c.send(k, nil, payload)
}

func receiveJSON[T proof | hello | welcome | store.RepairRequest](c *conn, want kind) (v T, err error) {
	k, payload, err := c.receive()
	if err == nil && (k != want || json.Unmarshal(payload, &v) != nil) {
		err = rejectionIn(k, payload)
	}
	return v, err
}

// receiveBytes returns a payload that is the caller's.
func (c *conn) receiveBytes() ([]byte, error) {
	k, payload, err := c.receive()
	if err == nil && k != kindBytes {
		err = errUnexpected(k)
	}
	c.payload = nil
	return payload, err
}

func (c *conn) welcome(w welcome) error {
	w.Version, w.Address = c.version, c.ownAddress
	return sendJSON(c, kindWelcome, w)
}

// respond and reject ignore a failed write, since the caller then calls again.
func (c *conn) respond(r result) { _ = c.welcome(welcome{Result: r}) }

func (c *conn) reject(reason error) { _ = c.welcome(welcome{Result: rejected, Reason: reason.Error()}) }

func (c *conn) sendLog(s store.Batches, committed, start int64) error {
	head, err := binary.Append(nil, be, logHeader{s.Offset, s.SegmentStart, s.SegmentEnd, committed, start})
	return errors.Join(err, c.send(kindLog, head, s.Bytes))
}

func parseLog(payload []byte) (h logHeader, s store.Batches, err error) {
	if _, err := binary.Decode(payload, be, &h); err != nil {
		return h, s, errUnexpected(kindLog)
	}
	return h, store.Batches{Offset: h.Offset, SegmentStart: h.SegmentStart, SegmentEnd: h.SegmentEnd, Bytes: payload[logHeaderSize:]}, nil
}

// call dials a node, says hello, and returns its welcome.
func (m *Member) call(ctx context.Context, address string, h hello) (*conn, welcome, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	socket, err := m.Dial(ctx, address)
	if err != nil {
		return nil, welcome{}, err
	}
	c := newConn(socket)
	stop := context.AfterFunc(ctx, c.close)
	var w welcome
	h.Version, h.Newest = oldestVersion, newestVersion
	if err = sendJSON(c, kindHello, h); err == nil {
		w, err = receiveJSON[welcome](c, kindWelcome)
	}
	c.version = max(w.Version, oldestVersion)
	if !stop() {
		err = fmt.Errorf("%s does not answer: %w", address, ctx.Err())
	}
	if err != nil {
		c.close()
	}
	return c, w, err
}

var errTooOld = errors.New("it runs an older version")

// query returns the connection, which the caller closes.
func (m *Member) query(ctx context.Context, address string, q query) (*conn, welcome, error) {
	c, w, err := m.call(ctx, address, hello{StatusOnly: true, Query: &q, Node: Node{Address: m.Address}})
	switch {
	case err != nil:
		return nil, w, err
	case w.Version < repairVersion:
		err = errTooOld
	case w.Result != answering:
		err = errors.New(w.Reason)
	default:
		return c, w, nil
	}
	c.close()
	return nil, w, err
}
