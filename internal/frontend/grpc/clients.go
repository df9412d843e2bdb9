package grpc

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	maxClientIDLength = 1024
	// clientTimeout is RocketMQ's. Clients send a heartbeat every 10 s.
	clientTimeout = 120 * time.Second
	// maxConnectionClients bounds the clients of one connection. All those of a Node process share one.
	maxConnectionClients = 1024
)

// A clientKey has the user, so that nobody can act as another user's client by taking its id.
type clientKey struct{ id, user string }

// clients is the table of those that have a session. One leaves it when it says that it
// has stopped, when its last connection closes, or when it has been silent for clientTimeout.
type clients struct {
	frontEnd *frontEnd

	mu    sync.Mutex
	byKey map[clientKey]*client
	// connections counts the connections of each.
	connections map[*client]int
}

func (all *clients) init(f *frontEnd) {
	all.frontEnd, all.byKey, all.connections = f, map[clientKey]*client{}, map[*client]int{}
}

// findClient returns the client that makes the call, and notes its sign of life.
func (r *call) findClient() (*client, error) {
	key := clientKey{r.rpc.Header(api.HeaderClientID), r.user.Name()}
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.known[key]
	if c == nil || c.hasLeft() {
		if err := checkClientID(key.id); err != nil {
			return nil, err
		}
		maps.DeleteFunc(r.known, func(_ clientKey, other *client) bool { return other.hasLeft() })
		maps.DeleteFunc(r.renewedAt, func(other *client, _ time.Time) bool { return other.hasLeft() })
		if c = r.clients.acquire(r, key); c == nil {
			return nil, api.Code_TOO_MANY_REQUESTS.Errorf(
				"there is no room for another client: a connection may have %d, and the broker %d (--max-connections)", maxConnectionClients, r.MaxClients)
		}
		r.known[key] = c
	}
	c.calls.Add(1)
	return c, nil
}

func checkClientID(id string) error {
	switch {
	case strings.TrimSpace(id) == "":
		return api.Code_CLIENT_ID_REQUIRED.Errorf("the call lacks the header %s", api.HeaderClientID)
	case len(id) > maxClientIDLength || escape.Line(id) != id:
		return api.Code_BAD_REQUEST.Errorf("a client's id must have at most %d bytes, and no control characters", maxClientIDLength)
	}
	return nil
}

// acquire adds a connection to a client, which it makes if need be. It returns nil at a limit.
func (all *clients) acquire(r *call, key clientKey) *client {
	all.mu.Lock()
	defer all.mu.Unlock()
	c := all.byKey[key]
	if len(r.known) >= maxConnectionClients || c == nil && len(r.known) > 0 && len(all.byKey) >= r.MaxClients {
		return nil
	}
	if c == nil {
		c = newClient(r, key)
		all.byKey[key] = c
	}
	all.connections[c]++
	return c
}

// release takes a connection from a client.
func (all *clients) release(c *client) {
	all.mu.Lock()
	isLast := all.connections[c] <= 1
	if isLast {
		all.forget(c)
	} else {
		all.connections[c]--
	}
	all.mu.Unlock()
	if isLast {
		c.close()
	}
}

// remove ends a client's session. Its next call would begin another.
func (all *clients) remove(c *client) {
	all.mu.Lock()
	all.forget(c)
	all.mu.Unlock()
	c.close()
}

func (all *clients) forget(c *client) {
	if all.byKey[c.key] == c {
		delete(all.byKey, c.key)
	}
	delete(all.connections, c)
	c.leave()
}

// expire removes the clients that have made no call from one round to the next, until ctx ends.
func (all *clients) expire(ctx context.Context) {
	for wait.Sleep(ctx, clientTimeout) == nil {
		all.mu.Lock()
		present := slices.Collect(maps.Values(all.byKey))
		all.mu.Unlock()
		for _, c := range present {
			calls := c.calls.Load()
			if calls == c.callsAtLastRound {
				all.remove(c)
			}
			c.callsAtLastRound = calls
		}
	}
}
