package auth

import (
	"sync"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// producers are the connections that go by each client id. A reply is sent to
// an id, which anybody who has read the request can claim. The claim itself is
// not refused, since containers on different hosts often share an id by chance.
type producers struct {
	mu   sync.Mutex
	byID map[string]map[*gate]bool
}

func (p *producers) join(g *gate, clientID string) error {
	if g.clientID != "" && g.clientID != clientID {
		return wire.Errorf(wire.NoPermission, "a producer cannot change its client id on one connection")
	}
	g.producer.Store(g.user)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byID == nil {
		p.byID = map[string]map[*gate]bool{}
	}
	if p.byID[clientID] == nil {
		p.byID[clientID] = map[*gate]bool{}
	}
	g.clientID, p.byID[clientID][g] = clientID, true
	return nil
}

func (p *producers) leave(g *gate) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if delete(p.byID[g.clientID], g); len(p.byID[g.clientID]) == 0 {
		delete(p.byID, g.clientID)
	}
}

// isContested reports whether several users claim an id.
func (p *producers) isContested(clientID []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	users := map[string]bool{}
	for g := range p.byID[string(clientID)] {
		users[g.producer.Load().name] = true
	}
	return len(users) > 1
}
