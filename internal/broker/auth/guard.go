package auth

import (
	"fmt"
	"log/slog"
	"net/netip"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A Guard holds the rules of one file, and makes the gates that apply them.
type Guard struct {
	path   string
	logger *slog.Logger
	rules  atomic.Pointer[rules]
	// refusesStrangers makes a white list that admits them an error.
	refusesStrangers bool
	// store has the messages that requests name by their offsets.
	store     func() *store.Store
	producers producers
}

// Load reads a plain_acl.yml. A name server's guard needs no store. With refusesStrangers,
// now and at each reload, no white list may be so wide that it admits them.
func Load(path string, refusesStrangers bool, store func() *store.Store, logger *slog.Logger) (*Guard, error) {
	g := &Guard{path: path, refusesStrangers: refusesStrangers, store: store, logger: logger}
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
	if g.refusesStrangers && fresh.admitsStrangers() {
		return fmt.Errorf("--acl %s: a white list is wider than a /8 of IPv4 or a /16 of IPv6, so it admits strangers to the ports beyond loopback: "+
			"narrow it, or give --allow-anonymous", g.path)
	}
	g.rules.Store(fresh)
	return nil
}

// AdmitsStrangers reports whether a white list spares strangers their signature.
func (g *Guard) AdmitsStrangers() bool { return g.rules.Load().admitsStrangers() }

// ReplicaSecret returns the secret of a user who may be a replica, and nil for anybody else.
// A replica gets every message, so an admin who is held to a list cannot be one.
func (g *Guard) ReplicaSecret(user string) []byte {
	if a := g.rules.Load().accounts[user]; a != nil && a.isUnbound() {
		return a.secret
	}
	return nil
}

// VisibleTopics says which topics may be named in the answer to a request that has passed a gate.
func (g *Guard) VisibleTopics(client netip.Addr, request *wire.Command) func(topic string) bool {
	user := g.rules.Load().claimedBy(client, request.Field(identity.FieldAccessKey))
	return func(topic string) bool { return user.mayKnow([]byte(topic)) }
}

// BrokerGate is a broker's server.Options.Gate.
func (g *Guard) BrokerGate(conn *server.Conn) func(*wire.Command) error {
	gate := &gate{Guard: g, conn: conn, needs: brokerNeeds}
	conn.MayPublish, conn.Closed = gate.mayPublish, func() { g.producers.leave(gate) }
	return gate.check
}

// NamesrvGate is a name server's.
func (g *Guard) NamesrvGate(conn *server.Conn) func(*wire.Command) error {
	return (&gate{Guard: g, conn: conn, needs: namesrvNeeds}).check
}
