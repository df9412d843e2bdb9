package acl

import (
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/identity"
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/server"
	"github.com/uringmq/uringmq/internal/store"
)

// A Guard holds the rules of one file, and makes the gates that apply them.
type Guard struct {
	path   string
	logger *slog.Logger
	rules  atomic.Pointer[rules]
	// store has the messages that requests name by their offsets.
	store     func() *store.Store
	producers producers
}

// Load reads a plain_acl.yml. A name server's guard needs no store.
func Load(path string, store func() *store.Store, logger *slog.Logger) (*Guard, error) {
	g := &Guard{path: path, store: store, logger: logger}
	return g, g.Reload()
}

// Reload reads the file again, for every request from now on. After an error the old rules stay.
func (g *Guard) Reload() error {
	text, err := identity.ReadFile("--acl", g.path)
	if err != nil {
		return err
	}
	fresh, err := parse(text)
	if err != nil {
		return fmt.Errorf("--acl %s: %w", g.path, err)
	}
	g.rules.Store(fresh)
	return nil
}

// AdmitsStrangers reports whether a white list spares every address its signature.
func (g *Guard) AdmitsStrangers() bool {
	r := g.rules.Load()
	for _, a := range r.accounts {
		if a.unsigned.hasStrangers() {
			return true
		}
	}
	return r.trusted.hasStrangers()
}

// AdminSecret returns the secret of an administrator, and nil for anybody else.
func (g *Guard) AdminSecret(user string) []byte {
	if a := g.rules.Load().accounts[user]; a != nil && a.admin {
		return a.secret
	}
	return nil
}

// BrokerGate is a broker's server.Options.Gate.
func (g *Guard) BrokerGate(conn *server.Conn) func(*remoting.Command) error {
	gate := &gate{Guard: g, conn: conn, needs: brokerNeeds}
	conn.MayPublish, conn.Closed = gate.mayPublish, func() { g.producers.leave(gate) }
	return gate.check
}

// NamesrvGate is a name server's.
func (g *Guard) NamesrvGate(conn *server.Conn) func(*remoting.Command) error {
	return (&gate{Guard: g, conn: conn, needs: namesrvNeeds}).check
}
