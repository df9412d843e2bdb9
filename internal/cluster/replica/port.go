package replica

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// maxLinks bounds the connections to one node's replica port. A slave has two.
	maxLinks = 64
	// minCallerAge is the time that a caller has for its hello before it can lose its place.
	minCallerAge = 50 * time.Millisecond
)

// A caller is a connection that has not said hello yet.
type caller struct {
	socket   net.Conn
	accepted time.Time
}

// A port counts the connections to the replica port.
type port struct {
	slots chan struct{}

	mu sync.Mutex
	// callers has the oldest first.
	callers []caller
}

// enter takes a slot for socket. If there is none it closes the oldest caller, so that
// silent ones cannot keep a follower out. It fails if every slot has a link.
func (p *port) enter(socket net.Conn) bool {
	for {
		select {
		case p.slots <- struct{}{}:
			p.mu.Lock()
			p.callers = append(p.callers, caller{socket, time.Now()})
			p.mu.Unlock()
			return true
		default:
		}
		if !p.closeOldestCaller() {
			return false
		}
		time.Sleep(time.Millisecond) // its goroutine frees the slot
	}
}

// closeOldestCaller spares one that is young, and reports whether there is any.
func (p *port) closeOldestCaller() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.callers) > 0 && time.Since(p.callers[0].accepted) >= minCallerAge {
		_ = p.callers[0].socket.Close() // nothing on it is owed
	}
	return len(p.callers) > 0 || len(p.slots) < cap(p.slots)
}

func (p *port) dropCaller(socket net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.callers = slices.DeleteFunc(p.callers, func(c caller) bool { return c.socket == socket })
}

func (m *Member) accept(ctx context.Context) {
	var links sync.WaitGroup
	defer links.Wait()
	p := port{slots: make(chan struct{}, maxLinks)}
	for {
		socket, err := m.Listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(retryPause)
		case !p.enter(socket):
			m.Logger.Warn("refusing a connection to the replica port, which is full", "client", socket.RemoteAddr(), "limit", maxLinks)
			_ = socket.Close() // nothing on it is owed
		default:
			links.Go(func() {
				c, h, err := m.Door.admit(socket)
				if err == nil {
					p.dropCaller(socket)
					m.greet(ctx, c, h)
				}
				_ = socket.Close() // nothing on it is owed
				<-p.slots
				p.dropCaller(socket)
			})
		}
	}
}

func (m *Member) greet(ctx context.Context, c *conn, h hello) {
	c.ownAddress = m.Address
	var err error
	c.version, err = negotiate(h.Version, h.Newest)
	switch greeter := m.greeter.Load(); {
	case err != nil:
		c.refuse(err)
	case h.Question != nil:
		m.answer(ctx, c, *h.Question)
	case greeter == nil:
		_ = c.welcome(welcome{Verdict: notLeading}) // it will ask again
	default:
		(*greeter)(c, h)
	}
}
