// Package registrar keeps one node of a broker in the routes of its name
// servers: any number of remote ones, uringmq's or Apache's, and the built-in one.
//
// Each name server has a link with a goroutine of its own, so a slow one holds up no other. A node
// never replaces a live broker of the same name: the one that has had the name longer keeps it.
package registrar

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/cluster/namesrv"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// settleTimeout is the longest that a start or a stop waits for a name server.
const settleTimeout = time.Second

// Config is a node's identity, and the name servers to tell.
type Config struct {
	Cluster, Broker string
	// Address is what routes give to clients.
	Address  string
	Namesrvs []string
	// Builtin, if set, is the name server in this process.
	Builtin *namesrv.Server
	// Identity is how the node proves itself to the others.
	Identity *identity.Identity
	// Ask, if set, replaces the call to another node of the same name.
	Ask func(ctx context.Context, address string) (Peer, error)
	// RetryInterval is the time between registrations while something is amiss. Zero means a second.
	RetryInterval time.Duration
	// AskTimeout is how long another node of the same name has to respond. Zero means a second.
	AskTimeout time.Duration
	Logger     *slog.Logger
}

// A Role describes a node among those that share its broker name.
type Role struct {
	// ID is 0 for the master.
	ID int64
	// Term decides between nodes that claim one ID: the higher one has it.
	Term int64
	// ReplicaAddress is where slaves connect to this node.
	ReplicaAddress string
	// Store is the same among replicas. It is empty for a slave that has yet to copy its master's.
	Store string
	// MayBeImported lets a master stand beside the slaves of the Apache broker that it replaces.
	MayBeImported bool
}

// A Registrar is a topics.Watcher that outlives the brokers that feed it. Only
// Settle, AwaitName and Close wait for the network. The built-in name server has each
// change when the call returns.
type Registrar struct {
	config  Config
	local   *namesrv.Local
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	// process tells this node from every other, under whatever address it is reached.
	process string
	claim   claim

	mu    sync.Mutex
	links []*link
	// permanent counts the first links, which come from the Config and which Also leaves alone.
	permanent int
	// role is nil while the node is withdrawn.
	role   *Role
	closed bool
	topics map[string]wire.RegisteredTopic
	// version counts the changes of role and topics.
	version wire.DataVersion
	// roles counts the changes of role, so that a response to an earlier one can be ignored.
	roles  int64
	master wire.Node
	// progress is closed and replaced whenever a link has made an attempt.
	progress chan struct{}
}

// New returns a registrar that is in no route until SetRole.
func New(config Config) *Registrar {
	ctx, stop := context.WithCancel(context.Background())
	r := &Registrar{
		config: config, ctx: ctx, stop: stop, process: rand.Text(), claim: claim{broker: config.Broker, lost: make(chan struct{})},
		topics: map[string]wire.RegisteredTopic{}, progress: make(chan struct{}),
	}
	if config.Ask == nil {
		r.config.Ask = func(ctx context.Context, address string) (Peer, error) { return ask(ctx, &r.config, address) }
	}
	r.config.RetryInterval = cmp.Or(config.RetryInterval, time.Second)
	r.mu.Lock()
	defer r.mu.Unlock()
	if config.Builtin != nil {
		r.local = config.Builtin.Local()
		r.addLink("built-in", nil)
	}
	for _, address := range config.Namesrvs {
		r.addLink(address, &remote{address: address, caller: r.config.Identity})
	}
	r.permanent = len(r.links)
	return r
}

func (r *Registrar) addLink(name string, remote *remote) *link {
	ctx, stop := context.WithCancel(r.ctx)
	l := &link{r: r, name: name, remote: remote, urgent: wait.NewSignal(), changed: wait.NewSignal(), end: stop}
	r.links = append(r.links, l)
	r.running.Go(func() { l.run(ctx) })
	return l
}

// Also sets the name servers that the node registers with beside the configured ones. One that
// is left out loses its connection, and with it this node.
func (r *Registrar) Also(addresses []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	kept := slices.Clone(r.links[:r.permanent])
	for _, l := range r.links[r.permanent:] {
		if slices.Contains(addresses, l.name) {
			kept = append(kept, l)
		} else {
			l.end()
		}
	}
	r.links = kept
	for _, address := range addresses {
		if !r.closed && !slices.ContainsFunc(r.links, func(l *link) bool { return l.name == address }) {
			r.addLink(address, &remote{address: address, caller: r.config.Identity}).urgent.Raise()
		}
	}
}

// SetRole registers the node under a role, in place of any earlier one.
func (r *Registrar) SetRole(role Role) { r.changeRole(&role) }

// Withdraw leaves the routes until the next SetRole.
func (r *Registrar) Withdraw() { r.changeRole(nil) }

func (r *Registrar) changeRole(role *Role) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	r.role, r.master = role, wire.Node{}
	r.roles++
	for _, l := range r.links {
		l.namedMaster, l.contested, l.blockedSince = wire.Node{}, false, time.Time{}
	}
	r.announce()
}

// announce has the whole state sent to every name server at once.
func (r *Registrar) announce() {
	r.nextVersion()
	for _, l := range r.links {
		l.unsent = nil
	}
	if r.local != nil {
		r.links[0].syncBuiltin()
	}
	r.wakeLinks()
}

func (r *Registrar) nextVersion() {
	r.version.Counter++
	r.version.Timestamp = time.Now().UnixMilli()
}

// Refresh registers again now, which also asks for the master.
func (r *Registrar) Refresh() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wakeLinks()
}

func (r *Registrar) wakeLinks() {
	for _, l := range r.links {
		l.urgent.Raise()
	}
}

// Master returns the newest master that a name server has named since SetRole
// made this node a slave, or empty strings. That master may have died since.
func (r *Registrar) Master() (brokerAddress, replicaAddress string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.master.Address, onHostOf(r.master.Address, r.master.ReplicaAddress)
}

// onHostOf gives a port that listens on every address the host at which its node's broker is reached.
func onHostOf(brokerAddress, address string) string {
	if at, err := netip.ParseAddrPort(address); err != nil || !at.Addr().IsUnspecified() {
		return address
	}
	host, _, _ := net.SplitHostPort(brokerAddress)
	_, port, _ := net.SplitHostPort(address)
	return net.JoinHostPort(host, port)
}

// SetTopics replaces all the topics.
func (r *Registrar) SetTopics(configs map[string]topics.Config) {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.topics)
	for name, config := range configs {
		r.topics[name] = registered(name, config)
	}
	r.announce()
}

// PutTopic makes or changes the broker's share of a topic's route.
func (r *Registrar) PutTopic(name string, config topics.Config) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.topics[name] = registered(name, config)
	if r.local != nil {
		r.local.PutTopic(r.config.Broker, r.topics[name])
	}
	r.topicChanged(name)
}

// DropTopic takes the broker out of a topic's route.
func (r *Registrar) DropTopic(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.topics, name)
	if r.local != nil {
		r.local.DropTopic(r.config.Broker, name)
	}
	r.topicChanged(name)
}

func (r *Registrar) topicChanged(name string) {
	r.nextVersion()
	for _, l := range r.links {
		if l.remote != nil {
			l.recordChange(name)
			l.changed.Raise()
		}
	}
}

func registered(name string, c topics.Config) wire.RegisteredTopic {
	return wire.RegisteredTopic{Name: name, ReadQueues: c.ReadQueues, WriteQueues: c.WriteQueues, Perm: c.Perm, SysFlag: c.SysFlag}
}

// registration returns the state without its topics, or nil for a node that is withdrawn or has given up.
func (r *Registrar) registration() *wire.Registration {
	if r.role == nil || r.Err() != nil {
		return nil
	}
	version := r.version
	version.Term = r.role.Term
	return &wire.Registration{
		Cluster: r.config.Cluster, Broker: r.config.Broker, ID: r.role.ID,
		Node:       wire.Node{Address: r.config.Address, ReplicaAddress: r.role.ReplicaAddress},
		TopicTable: wire.TopicTable{Version: version, Topics: map[string]wire.RegisteredTopic{}},
	}
}

// Settle waits, for at most a second, until each name server has taken the
// changes made so far or has failed to.
func (r *Registrar) Settle() {
	timeout := time.After(settleTimeout)
	r.mu.Lock()
	wanted := r.version.Counter
	for slices.ContainsFunc(r.links, func(l *link) bool { return l.remote != nil && l.tried < wanted }) {
		progress := r.progress
		r.mu.Unlock()
		select {
		case <-progress:
		case <-timeout:
			return
		}
		r.mu.Lock()
	}
	r.mu.Unlock()
}

// Close leaves the remote name servers' routes for good. The built-in one stops
// with the process, and until then should not tell clients that their topics are gone.
func (r *Registrar) Close() {
	r.mu.Lock()
	if !r.closed {
		r.role, r.closed = nil, true
		r.announce()
	}
	r.mu.Unlock()
	r.Settle()
	r.stop()
	r.running.Wait()
}

// StandBy counts the name as this node's from now on, because its replica set has it.
// Another broker that registers between two leaders then has to give way.
func (r *Registrar) StandBy() { r.claim.begin() }

// Lost is closed once the node has given up its name. It should then stop.
func (r *Registrar) Lost() <-chan struct{} { return r.claim.lost }

// Err says why Lost is closed, if it is.
func (r *Registrar) Err() error { return r.claim.failure() }

// RegistrationErr is not nil while the last registration has failed at every one of Config.Namesrvs,
// or at the built-in name server if there are none. Clients that start then cannot find the broker.
func (r *Registrar) RegistrationErr() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var last error
	for _, l := range r.links[:r.permanent] {
		if l.remote == nil && len(r.config.Namesrvs) > 0 {
			continue
		}
		if l.err == nil || r.role == nil {
			return nil
		}
		last = fmt.Errorf("no name server has accepted the broker; %s: %w", l.name, l.err)
	}
	return last
}

// AwaitName is Settle that also waits while another node is listed with this one's id.
// It returns false if the node has given up its name, or the registrar is closed.
func (r *Registrar) AwaitName() bool {
	r.Settle()
	for {
		r.mu.Lock()
		over, progress := r.closed || r.Err() != nil, r.progress
		contested := slices.ContainsFunc(r.links, func(l *link) bool { return l.contested })
		r.mu.Unlock()
		if over || !contested {
			return !over
		}
		select {
		case <-progress:
		case <-r.ctx.Done():
		}
	}
}
