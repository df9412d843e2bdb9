package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/base/choice"
	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/cluster/namesrv/registrar"
	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/cluster/replica/etcd"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// A Role is what a node is among replicas that elect no leader.
type Role string

// The roles.
const (
	AsyncMaster Role = "async-master"
	SyncMaster  Role = "sync-master"
	Slave       Role = "slave"
)

// Roles lists them.
var Roles = []Role{AsyncMaster, SyncMaster, Slave}

// DefaultMinInSync lets an acknowledged message outlive any one node.
const DefaultMinInSync = 2

const lastMasterName = "last-master"

// checkInterval is how often a slave checks whether it can serve, and a leader whether its followers have changed.
const checkInterval = 100 * time.Millisecond

// Replicas configures replication among the nodes of one broker name. With neither Role nor Etcd the node is alone.
type Replicas struct {
	Role     Role
	BrokerID int64
	// Master is a slave's master's replica address. Without it the name servers are asked.
	Master    string
	Etcd      []string
	MinInSync int
	// SlaveWait is how long a starting master listens for its slaves before it serves. Zero means 2 s.
	SlaveWait time.Duration
	// ReplicaAdvertise is the address at which the others reach ReplicaListen, if not that one.
	ReplicaListen, ReplicaAdvertise string
	// NamesrvAdvertise is the address at which a leader reaches the built-in name server, if not NamesrvListen.
	NamesrvAdvertise string
}

func (c *Config) isReplicated() bool { return c.Role != "" || len(c.Etcd) > 0 }

func (c *Config) checkReplicas() error {
	elected := len(c.Etcd) > 0
	switch {
	case elected && c.Role != "":
		return errors.New("--etcd elects a leader and --role fixes one: give only one of them")
	case c.isReplicated() != (c.ReplicaListen != "") && c.Role != Slave, c.ReplicaListen == "" && c.ReplicaAdvertise != "":
		return fmt.Errorf("--replica-listen goes with --etcd, or with --role %s", choice.List(Roles...))
	case (c.Role == Slave) != (c.BrokerID > 0) || c.BrokerID < 0:
		return errors.New("a slave needs --role slave and a --broker-id of 1 or more; any other node has the id 0")
	case c.Role != Slave && c.Master != "":
		return errors.New("--master goes with --role slave")
	case c.Role == Slave && c.Master == "" && len(c.Namesrvs) == 0:
		return errors.New("a slave finds its master through --namesrv or --master: give one of them")
	case c.MinInSync < 1 || !elected && c.Role != SyncMaster && c.MinInSync != DefaultMinInSync:
		return errors.New("--min-in-sync goes with --etcd or --role sync-master, and is 1 or more")
	}
	for flag, address := range map[string]string{"--master": c.Master, "--replica-advertise": c.ReplicaAdvertise, "--namesrv-advertise": c.NamesrvAdvertise} {
		if _, _, err := net.SplitHostPort(address); err != nil && address != "" {
			return fmt.Errorf("%s is %q: give host:port", flag, address)
		}
	}
	options := c.Store
	options.WaitsForReplicas = elected || c.Role == SyncMaster
	return options.Check()
}

// replicate runs the node as one of several, until ctx ends.
func (n *node) replicate(ctx context.Context) error {
	listener, err := listen(ctx, "port for replicas", cmp.Or(n.ReplicaListen, "127.0.0.1:0"))
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	if n.replicaAddress, err = n.advertiseReplica(addressOf(listener)); err != nil {
		return err
	}
	authenticator := n.guard.replicaAuthenticator(n.server.Refused)
	m := &replica.Member{
		Address: n.replicaAddress, Set: n.Cluster + "/" + n.BrokerName, Listener: listener, Dial: authenticator.Dial, Authenticator: authenticator,
		Open: n.openAs, Service: n, Logger: n.Logger, SlaveWait: n.SlaveWait,
	}
	if n.names != nil && len(n.Namesrvs) == 0 {
		m.Namesrv = cmp.Or(n.NamesrvAdvertise, reachable(addressOf(n.namesrv), n.replicaAddress))
	}
	switch {
	case len(n.Etcd) > 0:
		metadata, err := etcd.Open(n.Etcd, n.guard.atEtcd, n.Cluster, n.BrokerName)
		if err != nil {
			return err
		}
		defer metadata.Close()
		return n.runElected(ctx, m, metadata)
	case n.Role == Slave:
		return m.RunSlave(ctx, n.findMaster)
	default:
		return m.RunMaster(ctx, n.Role == SyncMaster, n.MinInSync)
	}
}

func (n *node) runElected(ctx context.Context, m *replica.Member, metadata replica.MetadataStore) error {
	if n.grpcPort == nil {
		return m.RunElected(ctx, metadata, n.MinInSync)
	}
	m.GRPC, m.Clients = n.publicGRPCAddress(), n.grpcPort
	metadata = n.set.join(m, metadata)
	var watching sync.WaitGroup
	defer watching.Wait()
	watched, stop := context.WithCancel(ctx)
	defer stop()
	watching.Go(func() { n.watchForPartition(watched) })
	return m.RunElected(ctx, metadata, n.MinInSync)
}

func (n *node) advertiseReplica(listening netip.AddrPort) (string, error) {
	switch {
	case n.ReplicaAdvertise != "":
		return n.ReplicaAdvertise, nil
	case n.ReplicaListen == "": // a slave that nobody calls needs only a name that lasts
		return n.storeHost.String(), nil
	case !listening.Addr().IsUnspecified():
		return listening.String(), nil
	case !n.storeHost.Addr().IsUnspecified() && !n.storeHost.Addr().IsLoopback():
		return reachable(listening, n.storeHost.String()), nil
	}
	return "", fmt.Errorf("the port for replicas listens on every address (%s): give --replica-advertise the one that the other nodes are to use", n.ReplicaListen)
}

// reachable gives a listener on every address the host of another address.
func reachable(listening netip.AddrPort, other string) string {
	if !listening.Addr().IsUnspecified() {
		return listening.String()
	}
	host, _, _ := net.SplitHostPort(other)
	return net.JoinHostPort(host, strconv.Itoa(int(listening.Port())))
}

func (n *node) openAs(role store.Replication) (*store.Store, error) {
	options := n.Store
	options.Replication = role
	s, err := store.Open(n.Dir, options)
	if err == nil {
		n.store.Store(s)
	}
	return s, err
}

// findMaster returns the replica address of a slave's master, or "" if none is known yet.
func (n *node) findMaster(refresh bool) string {
	if n.Master != "" {
		return n.Master
	}
	if refresh {
		n.routes.Refresh()
	}
	// A returning master listens for its slave before it registers, so a slave that has restarted must know where to call.
	path := filepath.Join(n.Dir, lastMasterName)
	master, address := n.routes.Master()
	if master != "" && address == "" && master != n.closedMaster {
		n.closedMaster = master
		n.Logger.Warn("copying nothing, because the master has no port for replicas: give it --role and --replica-listen", "master", master)
	}
	if address != "" && address != n.lastMaster {
		n.lastMaster = address
		if err := os.WriteFile(path, []byte(address), 0o640); err != nil {
			n.Logger.Warn("cannot note the master's address", "error", err)
		}
	} else if n.lastMaster == "" {
		noted, _ := os.ReadFile(path) // without it, the name servers will tell
		n.lastMaster = string(noted)
	}
	return n.lastMaster
}

// Lead implements replica.Service.
func (n *node) Lead(ctx context.Context, s *store.Store, l *replica.Leader) error {
	n.leader.Store(l)
	defer n.leader.Store(nil)
	part := broker.Role{RoleName: "SYNC_MASTER", Replicas: l}
	if n.Role == AsyncMaster {
		part = broker.Role{}
	}
	part.Followers = func() []broker.Follower { return followersOf(l) }
	b, err := n.newBroker(ctx, s, part)
	if err != nil {
		return err
	}
	adopting, cancel := context.WithTimeout(ctx, reopenPause)
	defer cancel()
	if err := l.TakeOffsets(adopting, b.AdoptOffsets); err != nil {
		n.Logger.Warn("cannot store the consumers' offsets from the slave yet", "error", err)
	}
	defer n.routes.Withdraw() // the Withdraw below may come before serve has registered
	ctx, stop := context.WithCancel(ctx)
	var others sync.WaitGroup
	defer others.Wait()
	defer stop()
	others.Go(func() {
		defer n.routes.Withdraw()
		defer n.routes.Also(nil)
		for wait.Sleep(ctx, checkInterval) == nil {
			n.routes.Also(l.Namesrvs())
			// Another node can take over from a leader whose disk has failed.
			if len(n.Etcd) > 0 && s.Err() != nil {
				stop()
			}
		}
	})
	return n.serve(ctx, s, b, registrar.Role{Term: l.Term(), ReplicaAddress: n.replicaAddress})
}

// Follow implements replica.Service.
func (n *node) Follow(ctx context.Context, s *store.Store, side *offsets.Slave) error {
	if len(n.Etcd) > 0 {
		n.announce()
		n.rejectClients(ctx, func() bool { return false })
		return nil
	}
	role := registrar.Role{ID: n.BrokerID}
	if n.Role != Slave { // a master that waits for its slaves serves as one of them does
		role.ReplicaAddress = n.replicaAddress
		defer n.routes.Withdraw()
	}
	// A slave that lacks topics or offsets would tell consumers that they have none.
	whole := func() bool { return s.Replication().IsWhole() && (len(s.Topics()) > 0 || n.Role != Slave) }
	if !whole() {
		n.routes.SetTopics(nil)
		n.routes.SetRole(role) // the name servers respond with the master's address
		n.announce()
		n.rejectClients(ctx, whole)
		if ctx.Err() != nil {
			return nil
		}
	}
	b, err := n.newBroker(ctx, s, broker.Role{ID: n.BrokerID, RoleName: "SLAVE", SlaveOffsets: side, Master: n.knownMaster})
	if err != nil {
		return err
	}
	return n.serve(ctx, s, b, role)
}

// rejectClients closes clients' connections until done or the end of ctx. Any response, even an error, could mislead them.
func (n *node) rejectClients(ctx context.Context, done func() bool) {
	for ctx.Err() == nil && !done() {
		for _, listener := range n.broker {
			_ = listener.SetDeadline(time.Now().Add(checkInterval / 10)) // if it is closed, Accept says so
			for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
				_ = socket.Close()
			}
		}
		_ = wait.Sleep(ctx, checkInterval/2) // the loop notices the end of ctx
	}
}

func followersOf(l *replica.Leader) (followers []broker.Follower) {
	for _, n := range l.Status().Nodes {
		if !n.Leader && n.LagBytes != nil {
			followers = append(followers, broker.Follower{Address: n.Address, InSync: n.InSync, Lag: *n.LagBytes})
		}
	}
	return followers
}

// knownMaster is empty while neither the flags nor the name servers name one.
func (n *node) knownMaster() string {
	_, address := n.routes.Master()
	return cmp.Or(n.Master, address)
}
