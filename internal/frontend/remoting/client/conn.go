// Package client is a small Remoting client, for the command line, the benchmark and tests.
package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

const (
	// callTimeout is added to the time that a request asks the broker to wait.
	callTimeout = 10 * time.Second
	// maxNotices bounds the server's own requests that nobody has taken yet.
	maxNotices = 64
)

// Fields are a request's extFields.
type Fields map[string]string

// A Request is one call.
type Request struct {
	wire.Header
	Fields Fields
	Body   []byte
	// Wait is how long the server may hold the request.
	Wait time.Duration
}

// Encode appends the request's frame to dst.
func (r Request) Encode(dst []byte) []byte {
	w := wire.Begin(dst, r.Header, "")
	for _, name := range slices.Sorted(maps.Keys(r.Fields)) {
		w.Text(name, r.Fields[name])
	}
	return w.EndWith(r.Body)
}

// Signed returns the request with a user's signature, or as it is for nobody's.
func (r Request) Signed(c identity.Credentials) Request {
	if c.User == "" {
		return r
	}
	signed, sorted := Fields{}, []wire.Field{}
	maps.Copy(signed, r.Fields)
	signed[identity.FieldAccessKey] = c.User
	for _, name := range slices.Sorted(maps.Keys(signed)) {
		sorted = append(sorted, wire.TextField(name, signed[name]))
	}
	signed[identity.FieldSignature] = string(identity.NewSigner(c.Secret).Sign(sorted, r.Body))
	r.Fields = signed
	return r
}

// A Conn is one connection, on which any number of calls can be in progress.
type Conn struct {
	// Notices receives the requests that the server sends. Those it has no room for are dropped.
	Notices <-chan *wire.Command

	id     *identity.Identity
	socket net.Conn
	done   chan struct{}
	err    error // set before done is closed

	mu      sync.Mutex
	opaque  int32
	waiting map[int32]chan *wire.Command
}

// Dial is DialAs for nobody, and without TLS.
func Dial(ctx context.Context, address string) (*Conn, error) { return DialAs(ctx, nil, address) }

// DialAs connects to a broker or a name server, and signs every request if the identity has a user.
func DialAs(ctx context.Context, id *identity.Identity, address string) (*Conn, error) {
	socket, err := id.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	notices := make(chan *wire.Command, maxNotices)
	c := &Conn{Notices: notices, id: id, socket: socket, done: make(chan struct{}), waiting: map[int32]chan *wire.Command{}}
	go c.read(notices)
	return c, nil
}

func (c *Conn) read(notices chan *wire.Command) {
	defer close(c.done)
	reader := wire.NewReader(c.socket)
	for first := true; ; first = false {
		var frame wire.Command
		if err := reader.Read(&frame); err != nil {
			if c.err = fmt.Errorf("the connection to %s has ended: %w", c.socket.RemoteAddr(), err); first && !c.id.UsesTLS() {
				c.err = fmt.Errorf("%w; if the server needs TLS, give --tls-ca", c.err)
			}
			return
		}
		receiver := notices
		if frame.IsResponse() {
			c.mu.Lock()
			receiver = c.waiting[frame.Opaque]
			c.mu.Unlock()
		}
		select {
		case receiver <- frame.Clone():
		default:
		}
	}
}

// Done is closed once the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Close ends the connection, and the calls in progress.
func (c *Conn) Close() {
	_ = c.socket.Close() // every answer that matters has been read
	<-c.done
}

// Call returns the server's answer, whatever its code. A one-way request has none.
func (c *Conn) Call(ctx context.Context, request Request) (*wire.Command, error) {
	ctx, cancel := context.WithTimeout(ctx, request.Wait+callTimeout)
	defer cancel()
	answer := make(chan *wire.Command, 1)
	c.mu.Lock()
	c.opaque++
	request.Opaque, c.waiting[c.opaque] = c.opaque, answer
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiting, request.Opaque)
	}()

	_ = c.socket.SetWriteDeadline(time.Now().Add(callTimeout))
	if _, err := c.socket.Write(request.Signed(c.id.Credentials()).Encode(nil)); err != nil || request.IsOneWay() {
		return nil, err
	}
	select {
	case response := <-answer:
		return response, nil
	case <-c.done:
		if len(answer) > 0 {
			return <-answer, nil
		}
		return nil, c.err
	case <-ctx.Done():
		return nil, fmt.Errorf("no answer from %s: %w", c.socket.RemoteAddr(), ctx.Err())
	}
}

// Do is Call with any code but success, and those in also, as a *wire.Error.
func (c *Conn) Do(ctx context.Context, request Request, also ...int) (*wire.Command, error) {
	response, err := c.Call(ctx, request)
	if err == nil && response != nil && response.Code != wire.Success && !slices.Contains(also, response.Code) {
		return nil, &wire.Error{Code: response.Code, Remark: escape.Line(string(response.Remark))}
	}
	return response, err
}

// HasCode reports whether err is an answer with the given code.
func HasCode(err error, code int) bool {
	failure, ok := errors.AsType[*wire.Error](err)
	return ok && failure.Code == code
}
