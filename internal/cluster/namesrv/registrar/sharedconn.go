package registrar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// A sharedConn is a connection to a name server or a master for any number of goroutines. It is made when it is needed.
type sharedConn struct {
	address string
	caller  *identity.Identity
	conn    atomic.Pointer[client.Conn]
	// dialing lets one goroutine dial at a time, so that a burst takes one descriptor.
	dialing chan struct{}
}

func newSharedConn(address string, caller *identity.Identity) *sharedConn {
	return &sharedConn{address: address, caller: caller, dialing: make(chan struct{}, 1)}
}

func (s *sharedConn) get(ctx context.Context) (*client.Conn, error) {
	select {
	case s.dialing <- struct{}{}:
	case <-ctx.Done():
		return nil, fmt.Errorf("no connection to %s: %w", s.address, ctx.Err())
	}
	defer func() { <-s.dialing }()
	if conn := s.conn.Load(); conn != nil {
		select {
		case <-conn.Done(): // It has been idle for too long.
			s.drop(conn)
		default:
			return conn, nil
		}
	}
	conn, err := client.DialAs(ctx, s.caller, s.address)
	s.conn.Store(conn)
	return conn, err
}

func (s *sharedConn) drop(conn *client.Conn) {
	if conn != nil && s.conn.CompareAndSwap(conn, nil) {
		conn.Close()
	}
}

// do gives up the connection if no response comes in time, but not because ctx ends.
func (s *sharedConn) do(ctx context.Context, request client.Request, timeout time.Duration) (*wire.Command, error) {
	timed, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := s.get(timed)
	if err != nil {
		return nil, err
	}
	response, err := conn.Do(timed, request)
	if err != nil && !errors.As(err, new(*wire.Error)) && ctx.Err() == nil {
		s.drop(conn)
	}
	return response, err
}

func (s *sharedConn) route(ctx context.Context, topic string) (route wire.Route, err error) {
	response, err := s.do(ctx, client.Request{Header: wire.Header{Code: wire.GetRoute}, Fields: client.Fields{"topic": topic}}, lookupTimeout)
	if err != nil {
		return route, err
	}
	return route, json.Unmarshal(quoteKeys(response.Body), &route)
}
