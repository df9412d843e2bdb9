package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// diskTimeout is how long one write may take before an elected leader lets another node try.
const diskTimeout = 5 * time.Second

// errDeposed also ends the store's waits, and so reaches clients.
var errDeposed = fmt.Errorf("%w: this node no longer leads", store.ErrClosed)

// These end a leader's turn, and not its process.
var (
	errYielded   = errors.New("a follower may have a better log")
	errStateLost = errors.New("the metadata store has lost the set's state")
)

// A leaderConfig is what differs between masters and elected leaders.
type leaderConfig struct {
	policy
	// term is nil with fixed roles.
	term *term
	// inSync are the followers that are waited for from the start.
	inSync []Node
	// slaveOffsets are the consumers' offsets that slaves took while this master was down.
	slaveOffsets []offsets.Entry
	// shouldYield reports whether the leader must step down for a follower. An error stops the node.
	shouldYield func(context.Context, *store.Store, hello) (bool, error)
	// onLink, if set, is called before a follower gets its first batch.
	onLink func()
}

// A Leader streams its store to followers, and decides how far it is committed.
type Leader struct {
	leaderConfig
	node      *localNode
	store     *store.Store
	followers *inSyncSet
	// ctx ends the links.
	ctx context.Context
	// stepDown ends the service, and has the followers take over.
	stepDown context.CancelCauseFunc
	// adoptOffsets is nil until the service can store consumers' offsets.
	adoptOffsets atomic.Pointer[func(context.Context, []offsets.Entry) error]
}

// lead runs the service until ctx ends, and then lets the followers have all that it accepted.
// If deposed ends first, it commits nothing more. It reports whether it has stepped down for a follower with a better log.
func (n *localNode) lead(ctx, deposed context.Context, config leaderConfig) (yielded bool, err error) {
	defer n.handler.Store(nil)
	n.setHandler(respondStarting)
	began := time.Now()
	s, err := n.openStore(store.Replication{WaitsForReplicas: config.synchronous})
	if err != nil {
		return false, err
	}
	serving, stepDown := context.WithCancelCause(ctx)
	defer stepDown(nil)
	deposed, depose := context.WithCancel(deposed)
	defer depose()
	linked, unlink := context.WithCancel(deposed)
	defer unlink()
	l := &Leader{leaderConfig: config, node: n, store: s, ctx: linked, stepDown: stepDown}
	epochs := s.Replication().History().Epochs // the last is this leader's own
	if n.isMaster && config.synchronous {
		n.members.change(func(f *membersFile) { f.SyncEpochs = appendBounded(f.SyncEpochs, epochs[len(epochs)-1].ID) })
	}
	if err := n.members.saveTerm(l.Term()); err != nil {
		return false, errors.Join(err, n.closeStore(s))
	}
	n.members.admit(memberRecord{n.nodeOf(s), newestVersion, n.isMaster})
	l.followers = &inSyncSet{policy: config.policy, term: config.term, store: s, epochs: epochs, logger: n.Logger, heardAt: began}
	l.followers.start(config.inSync)
	n.leader.Store(l)
	var background sync.WaitGroup
	background.Go(l.supervise)
	if l.term != nil {
		background.Go(func() { l.watchDisk(depose) })
		background.Go(func() { l.term.keepFresh(linked, l.followers.committedPosition) })
	}
	n.setHandler(l.handleHello)

	defer context.AfterFunc(deposed, func() {
		s.Replication().Abandon(errDeposed)
		stepDown(nil)
	})()
	// Queues show all that the log held at the start, so it must be committed before anybody looks.
	if s.Sync(serving) == nil && l.awaitFirstReplica(serving) {
		err = n.Service.Lead(serving, s, l)
	}
	if deposed.Err() != nil {
		err = nil // what the service could not store any more is no fault of this node's
	} else {
		l.handOver()
	}
	n.handler.Store(nil)
	l.followers.close()
	unlink()
	l.followers.links.Wait()
	background.Wait()
	n.leader.Store(nil)
	cause := context.Cause(serving)
	if errors.Is(cause, errDiverged) {
		err = cause
	}
	return errors.Is(cause, errYielded), cmp.Or(n.closeStore(s), err)
}

// awaitFirstReplica keeps an elected leader that has never had a message from serving alone. It may be
// an emptied node that an emptied etcd has elected, and would tell consumers that all is gone.
func (l *Leader) awaitFirstReplica(ctx context.Context) bool {
	if l.term == nil || l.AdmitSend() == nil || l.store.LastStoreTime() != 0 {
		return true
	}
	l.node.Logger.Info("the set has no messages yet; waiting for the nodes that --min-in-sync asks for")
	waiting, stop := context.WithCancel(ctx)
	var rejecting sync.WaitGroup
	rejecting.Go(func() { _ = l.node.Service.Follow(waiting, l.store, nil) }) // an elected node serves nobody as a follower
	for l.AdmitSend() != nil && l.store.Err() == nil && wait.Sleep(ctx, retryInterval/10) == nil {
	}
	stop()
	rejecting.Wait()
	return ctx.Err() == nil
}

// handleHello responds to a follower, and serves its link if its log can go on from where it ends.
func (l *Leader) handleHello(c *conn, h hello) {
	switch {
	case h.StatusOnly:
		_ = c.welcome(welcome{Result: streaming, Status: l.Status()}) // the caller reports that it got none
		return
	case h.Term != l.Term() && min(h.Term, l.Term()) == 0:
		c.reject(errors.New("one node has a fixed role, and the other is elected"))
		return
	case h.Term != l.Term():
		c.respond(notLeading)
		return
	}
	if err := checkReadable(l.store, c.version); err != nil {
		l.node.Logger.Warn("refusing a replica", "follower", h.Node.Address, "cause", err)
		c.reject(err)
		return
	}
	own := l.store.Replication().History()
	if h.Term > 0 && h.Blank && h.History.Origin != own.Origin {
		h.History = store.History{} // it began a set of its own while etcd was empty, and no message came
	}
	realignment, err := align(own, h.History)
	yields := false
	if err != nil || l.term == nil {
		var diverged error
		yields, diverged = l.yieldIfBetter(h)
		err = cmp.Or(diverged, err)
	}
	switch {
	case yields:
		c.respond(starting)
	case err != nil:
		l.node.Logger.Warn("refusing a replica", "follower", h.Node.Address, "cause", err)
		c.reject(err)
	case realignment != nil && realignment.Origin != nil && !hasCommittedRecovery(l.store):
		c.respond(starting) // it is not known yet where the last snapshot ends
	case realignment != nil:
		_ = c.welcome(welcome{Result: realigning, Realignment: realignment}) // the follower will call again
	default:
		l.serveLink(c, h)
	}
}

// hasCommittedRecovery reports whether all that the log held when it was opened is committed.
func hasCommittedRecovery(s *store.Store) bool {
	return s.Replication().Committed() >= s.Recovery().End
}

func (l *Leader) yieldIfBetter(h hello) (bool, error) {
	yields, err := l.shouldYield(l.ctx, l.store, h)
	switch {
	case err != nil:
		l.stepDown(err)
	case yields:
		l.node.Logger.Warn("stepping down, since a follower may have a better log", "follower", h.Node.Address)
		l.node.members.admit(h.member())
		l.stepDown(errYielded)
	}
	return yields, err
}

func (l *Leader) serveLink(c *conn, h hello) {
	if !l.followers.connect(h, c) {
		c.respond(notLeading)
		return
	}
	defer l.followers.disconnect(h.Node, c)
	members := &l.node.members
	if l.term == nil {
		members.retireFormerAddress(h.Node, l.followers.connected())
	}
	members.admit(h.member())
	members.include(h.Members...)
	l.store.Repair().Retry()
	if h.LacksQueueEnds {
		l.store.Replication().RequestSnapshot()
	}
	if l.onLink != nil {
		l.onLink()
	}
	err := link{leader: l, conn: c, follower: h.Node}.serve(h.History.End)
	if l.ctx.Err() == nil && !errors.Is(err, io.EOF) {
		l.node.Logger.Warn("a follower's link has ended", "follower", h.Node.Address, "error", err)
	}
}

// handOver commits what was accepted, and tells the followers that they need not wait for this leader.
func (l *Leader) handOver() {
	ctx, cancel := context.WithTimeout(l.ctx, 2*linkTimeout)
	defer cancel()
	if l.store.Replication().Quiesce(ctx) != nil && l.store.Err() == nil {
		return
	}
	if l.term != nil {
		l.term.refresh(ctx, l.followers.committedPosition(), nil)
	}
	// A follower that commits do not wait for gets a moment for the last batches.
	for tries := 0; tries < 20 && l.followers.hasLag() && wait.Sleep(ctx, retryInterval/10) == nil; tries++ {
	}
	l.node.handler.Store(nil)
	l.followers.close()
	for _, c := range l.followers.conns() {
		stop := context.AfterFunc(ctx, c.close)
		_ = c.send(kindResign, nil, nil) // without it the follower waits a little longer
		stop()
	}
	_ = wait.Sleep(ctx, retryInterval/10) // closing at once could discard the message on its way
}

// supervise keeps the in-sync set up to date, and steps down when the store or the state has to be restored.
func (l *Leader) supervise() {
	for failing := false; wait.Sleep(l.ctx, retryInterval/2) == nil; {
		select {
		case <-l.store.Repair().Stale():
			l.stepDown(errStale)
		default:
		}
		if l.term != nil && l.term.watcher.hasLostState() {
			l.stepDown(errStateLost)
		}
		err := l.followers.update(l.ctx)
		if err != nil && !failing && l.ctx.Err() == nil && !errors.Is(err, errDeposed) {
			l.node.Logger.Error("cannot change the in-sync set", "error", err)
		}
		failing = err != nil
	}
}

// watchDisk deposes a leader whose disk hangs, which its heartbeats would hide from the followers.
func (l *Leader) watchDisk(depose func()) {
	for durable, since := int64(0), time.Now(); wait.Sleep(l.ctx, heartbeatInterval) == nil; {
		if now, behind := l.store.Replication().Durable(); now > durable || !behind {
			durable, since = now, time.Now()
		} else if time.Since(since) > diskTimeout && len(l.followers.conns()) > 0 {
			l.node.Logger.Error("resigning, since the disk does not respond")
			l.node.handler.Store(nil)
			depose()
		}
	}
}

// Term is 0 with fixed roles.
func (l *Leader) Term() int64 {
	if l.term == nil {
		return 0
	}
	return l.term.number
}

// TakeOffsets has adopt store the consumers' offsets that slaves took: at once those
// that came before, and later all others. Adopt returns once they are committed.
func (l *Leader) TakeOffsets(ctx context.Context, adopt func(context.Context, []offsets.Entry) error) error {
	l.adoptOffsets.Store(&adopt)
	// A master has offsets of its own if it was promoted, or has served as a slave does.
	own := offsets.OpenSlave(l.store, l.node.Logger)
	for list := own.List(); len(list) > 0; list = own.List() {
		if err := adopt(ctx, list); err != nil {
			return err
		}
		own.Forget(list)
	}
	return errors.Join(own.Save(), adopt(ctx, l.slaveOffsets))
}

// AdmitSend is the error for a new send that could not get its replicas, or nil.
func (l *Leader) AdmitSend() error { return *l.followers.sendErr.Load() }

// UnderReplicated is the error for a send that is committed but under-replicated, or that timed out. It is nil if
// the timeout is the disk's. Clients count NoSlave and SlaveSlow as sent, so only a master that may go on alone uses them.
func (l *Leader) UnderReplicated(timedOut bool) error {
	switch {
	case timedOut && l.term == nil:
		return nil
	case !l.mayGoAlone:
		return errs.NotEnoughReplicas.Errorf("the replicas have not confirmed the message; it may be stored, but it is not acknowledged")
	case l.followers.droppedSlow.Load():
		return errs.SlaveSlow.Errorf("the slave is not keeping up; the message is stored on the master alone")
	}
	return errs.NoSlave.Errorf("no slave is in sync; the message is stored on the master alone")
}

// Namesrvs returns the built-in name servers of the followers that are connected.
func (l *Leader) Namesrvs() (addresses []string) {
	l.followers.each(func(_ Node, f *followerState) {
		if f.conn != nil && f.namesrv != "" {
			addresses = append(addresses, f.namesrv)
		}
	})
	return addresses
}
