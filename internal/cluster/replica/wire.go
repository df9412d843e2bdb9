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
	"github.com/uringmq/uringmq/segment"
)

// Two nodes speak the highest version that both know. A new kind of message needs a new
// version. So does a new kind of frame, since a follower applies what it is sent: a leader
// may write one only while Status.Protocol, the lowest of all members, has reached it.
const (
	oldestVersion = 1
	// mendingVersion adds questions, holes and the list of members.
	mendingVersion = 2
	newestVersion  = mendingVersion
)

// negotiate returns the version for a node that speaks those from oldest to newest. One of version 1 gives no newest.
func negotiate(oldest, newest int) (int, error) {
	version := min(max(oldest, newest), newestVersion)
	if version < max(oldest, oldestVersion) {
		return 0, fmt.Errorf("the nodes share no version of the replicas' protocol: one speaks %d to %d, and the other %d to %d",
			oldestVersion, newestVersion, oldest, max(oldest, newest))
	}
	return version, nil
}

// A message is its kind, its length in four bytes, and its payload.
type kind byte

const (
	kindProof   kind = 'P' // either: a step of the exchange that may come before the hello
	kindHello   kind = 'H' // follower: a hello
	kindWelcome kind = 'W' // leader: a welcome
	kindLog     kind = 'L' // leader: a logHeader, then batches; with none it is a heartbeat
	kindAck     kind = 'A' // follower: the offset below which its log is durable
	kindOffsets kind = 'O' // follower: consumers' offsets; leader: the same, once they are committed
	kindResign  kind = 'R' // leader: it is stopping, and all is committed

	// These need mendingVersion.
	kindHole    kind = 'D' // leader: a range of its log that is damaged for good
	kindMembers kind = 'M' // leader: a memberList
	kindWant    kind = 'N' // master: a range that it needs, on a slave's second connection
	kindBytes   kind = 'B' // either: what it has of such a range
)

const (
	logHeaderSize  = 5 * 8
	maxMessageSize = logHeaderSize + segment.MaxBatchSize
	// writeTimeout is long, since the reading side notices a dead peer.
	writeTimeout = 30 * time.Second
)

var be = binary.BigEndian

type hello struct {
	// Version is the oldest that the caller speaks, which version 1 compares with its own.
	Version, Newest int
	// StatusOnly asks for a Status, or else the Question.
	StatusOnly bool      `json:",omitempty"`
	Question   *question `json:",omitempty"`
	Node       Node
	Namesrv    string
	// Term is the one whose leader the follower is looking for, or 0 with fixed roles.
	Term    int64
	History store.History
	Offsets []offsets.Position

	// Blank, Partial and Members are as in a report.
	Blank, Partial bool
	Members        []membership
	// Master is the address of the master that a slave has followed before.
	Master string
	// LacksQueueEnds asks for a snapshot.
	LacksQueueEnds bool
}

func (h hello) membership() membership {
	return membership{Node: h.Node, Version: max(h.Version, h.Newest)}
}

func (h hello) report() *report {
	return &report{Node: h.Node, History: h.History, Blank: h.Blank, Partial: h.Partial}
}

type verdict string

const (
	streaming  verdict = "streaming"
	reshaping  verdict = "reshape"
	starting   verdict = "starting"
	fetching   verdict = "fetching" // a returning master wants the follower's log from From on
	notLeading verdict = "not leading"
	refused    verdict = "refused"
	answering  verdict = "answering"
)

type welcome struct {
	// Version is the one that was negotiated. Version 1 leaves it out.
	Version int
	Verdict verdict
	// Address is the node's own, whatever the caller dialled. Version 1 leaves it out.
	Address string         `json:",omitempty"`
	Reason  string         `json:",omitempty"`
	Reshape *store.Reshape `json:",omitempty"`
	From    int64          `json:",omitempty"`
	Status  *Status        `json:",omitempty"`
	Report  *report        `json:",omitempty"`
	// End is where the log of a leader that is streaming ends now.
	End int64 `json:",omitempty"`
}

// A logHeader goes before a stretch of the log.
type logHeader struct {
	Offset, SegmentStart, SegmentEnd int64
	// Committed and Start are the sender's.
	Committed, Start int64
}

// A conn may have one receiver, and any number of senders.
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
		_ = socket.SetReadDeadline(time.Now().Add(silence)) // if it is closed, the read says so
		return socket.Read(b)
	}))
	return c
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(b []byte) (int, error) { return f(b) }

func (c *conn) close() { _ = c.socket.Close() } // nothing on it is owed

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

func sendJSON[T proof | hello | welcome | []offsets.Position | memberList | store.Hole | store.Want](c *conn, k kind, v T) error {
	payload, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return c.send(k, nil, payload)
}

func receiveJSON[T proof | hello | welcome | store.Want](c *conn, want kind) (v T, err error) {
	k, payload, err := c.receive()
	if err == nil && (k != want || json.Unmarshal(payload, &v) != nil) {
		err = refusalIn(k, payload)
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

func (c *conn) refuse(reason error) {
	_ = c.welcome(welcome{Verdict: refused, Reason: reason.Error()}) // it will ask again
}

func (c *conn) sendLog(s segment.Stretch, committed, start int64) error {
	head, err := binary.Append(nil, be, logHeader{s.Offset, s.SegmentStart, s.SegmentEnd, committed, start})
	return errors.Join(err, c.send(kindLog, head, s.Bytes))
}

func parseLog(payload []byte) (h logHeader, s segment.Stretch, err error) {
	if _, err := binary.Decode(payload, be, &h); err != nil {
		return h, s, errUnexpected(kindLog)
	}
	return h, segment.Stretch{Offset: h.Offset, SegmentStart: h.SegmentStart, SegmentEnd: h.SegmentEnd, Bytes: payload[logHeaderSize:]}, nil
}

// call dials a node, says hello, and returns its welcome.
func call(ctx context.Context, dial func(context.Context, string) (net.Conn, error), address string, h hello) (*conn, welcome, error) {
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	socket, err := dial(ctx, address)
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
