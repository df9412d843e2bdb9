// Package client is a small Remoting client, for the command line, the benchmark and tests.
package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

const (
	// requestTimeout is added to the time that a request asks the broker to wait.
	requestTimeout = 10 * time.Second
	// maxNotices bounds the server's own requests that nobody has taken yet.
	maxNotices = 64
)

// Fields are a request's extFields.
type Fields map[string]string

// A Request is what a client asks of a server.
type Request struct {
	wire.Header
	Fields Fields
	Body   []byte
	// Wait is how long the server may park the request.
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

// Signed returns the request with a user's signature, or unchanged if there is no user.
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

// A Conn is one connection, on which any number of requests can be in flight.
type Conn struct {
	// Notices receives the requests that the server sends. Those it has no room for are dropped.
	Notices <-chan *wire.Command

	id       *identity.Identity
	socket   net.Conn
	done     chan struct{}
	inFlight wire.InFlight
}

// Dial connects anonymously, and without TLS.
func Dial(ctx context.Context, address string) (*Conn, error) { return DialAs(ctx, nil, address) }

// DialAs connects to a broker or a name server, and signs every request if the identity has a user.
func DialAs(ctx context.Context, id *identity.Identity, address string) (*Conn, error) {
	socket, err := id.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	notices := make(chan *wire.Command, maxNotices)
	c := &Conn{Notices: notices, id: id, socket: socket, done: make(chan struct{})}
	go c.read(notices)
	return c, nil
}

func (c *Conn) read(notices chan *wire.Command) {
	defer close(c.done)
	reader := wire.NewReader(c.socket)
	for first := true; ; first = false {
		var frame wire.Command
		if err := reader.Read(&frame); err != nil {
			if first && !c.id.UsesTLS() {
				err = fmt.Errorf("%w; if the server needs TLS, give --tls-ca", err)
			}
			c.inFlight.Close(fmt.Errorf("the connection to %s has ended: %w", c.socket.RemoteAddr(), err))
			return
		}
		if frame.IsResponse() {
			c.inFlight.Deliver(&frame)
			continue
		}
		select {
		case notices <- frame.Clone():
		default:
		}
	}
}

// Done is closed once the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Close ends the connection, and fails the requests in flight.
func (c *Conn) Close() {
	_ = c.socket.Close() // every response that matters has been read
	<-c.done
}

// RoundTrip returns the server's response, whatever its code. For a one-way request it returns nil.
func (c *Conn) RoundTrip(ctx context.Context, request Request) (*wire.Command, error) {
	send := func(opaque int32) error {
		request.Opaque = opaque
		_ = c.socket.SetWriteDeadline(time.Now().Add(requestTimeout)) // the write reports a closed socket
		_, err := c.socket.Write(request.Signed(c.id.Credentials()).Encode(nil))
		return err
	}
	if request.IsOneWay() {
		return nil, send(c.inFlight.NextOpaque())
	}
	ctx, cancel := context.WithTimeout(ctx, request.Wait+requestTimeout)
	defer cancel()
	response, err := c.inFlight.RoundTrip(ctx, send)
	if err != nil && errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("no response from %s: %w", c.socket.RemoteAddr(), err)
	}
	return response, err
}

// Do is RoundTrip that turns a response into a *wire.Error, unless its code is success or one of also.
func (c *Conn) Do(ctx context.Context, request Request, also ...int) (*wire.Command, error) {
	response, err := c.RoundTrip(ctx, request)
	if err == nil && response != nil && response.Code != wire.Success && !slices.Contains(also, response.Code) {
		return nil, &wire.Error{Code: response.Code, Remark: escape.Line(string(response.Remark))}
	}
	return response, err
}

// HasCode reports whether err is a response with the given code.
func HasCode(err error, code int) bool {
	failure, ok := errors.AsType[*wire.Error](err)
	return ok && failure.Code == code
}
