package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// diskPatience is how long one write may take before an elected leader lets another try.
const diskPatience = 5 * time.Second

// A leader records its committed position once a second while the log grows. But etcd keeps every
// revision unless it is told to compact, so after positionBurst writes there is one in each positionRefill.
const (
	positionInterval = time.Second
	positionBurst    = 600
	positionRefill   = 5 * time.Minute
)

// errDeposed also ends the store's waits, and so reaches clients.
var errDeposed = fmt.Errorf("%w: this node no longer leads", flush.ErrClosed)

// These end a leader's turn, and not its process.
var (
	errOutdone    = errors.New("a follower has a better log")
	errLedgerLost = errors.New("the ledger has lost the set's state")
)

// rules are how one leader treats its followers.
type rules struct {
	term int64
	// waits has commits wait for the in-sync followers, and copies is how many an acknowledgement needs, the leader's included.
	waits  bool
	copies int
	// goesOnAlone has a master take sends that lack their copies, and say so in the response.
	goesOnAlone bool
	// inSync are the followers that are waited for from the start.
	inSync []Node
	// record, if set, must succeed before a change of the in-sync set counts.
	record func(context.Context, []Node, Position) error
	// mayRecord, if set, is false while record would fail. A follower that joined then could not be dropped again.
	mayRecord func() bool
	// mayBeAlone, if set, must allow that the last followers are dropped. It is told when one was last heard.
	mayBeAlone func(heard time.Time) error
	// ledgerLost, if set, is true once the ledger has gone back to an older state.
	ledgerLost func() bool
	// judge reports whether the leader must step down for a follower. An error stops the node.
	judge func(context.Context, *store.Store, hello) (bool, error)
	// onLink, if set, is called before a follower gets its first batch.
	onLink func()
	// recordCommitted, if set, tells the ledger how far the log is committed.
	recordCommitted func(context.Context, Position)
	// offsets are those that a slave took while this master was down.
	offsets []offsets.Position
}

// A Leader streams its store to followers, and decides how far it is committed.
type Leader struct {
	*Member
	rules
	store *store.Store
	// epochs end with the leader's own.
	epochs []store.Tenure
	// ctx ends the links.
	ctx   context.Context
	links sync.WaitGroup
	// stop ends the service, and has the followers take over.
	stop context.CancelCauseFunc

	mu    sync.Mutex
	peers map[Node]*peer
	// unrecorded says that the ledger may differ from the peers' marks.
	unrecorded bool
	over       bool
	heard      time.Time
	adopt      func(context.Context, []offsets.Position) error

	refusal atomic.Pointer[error]
	// droppedSlow says that the last follower to leave the in-sync set was still connected.
	droppedSlow atomic.Bool
}

// lead runs the service until ctx ends, and then lets the followers have all that it accepted.
// If deposed ends first, it commits nothing more.
func (m *Member) lead(ctx, deposed context.Context, r rules) (err error) {
	defer m.greeter.Store(nil)
	m.setGreeter(sayStarting)
	began := time.Now()
	s, err := m.open(store.Replication{Gated: r.waits})
	if err != nil {
		return err
	}
	epochs := s.History().Tenures
	if m.isMaster && r.waits {
		m.roster.change(func(f *rosterFile) {
			f.SyncEpochs = lastOf(append(slices.Clip(f.SyncEpochs), epochs[len(epochs)-1].ID))
		})
	}
	if err := m.noteTerm(r.term); err != nil {
		return errors.Join(err, m.close(s))
	}
	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	deposed, giveUp := context.WithCancel(deposed)
	defer giveUp()
	linked, unlink := context.WithCancel(deposed)
	defer unlink()
	l := &Leader{Member: m, rules: r, store: s, epochs: epochs, ctx: linked, stop: stop, heard: began, peers: map[Node]*peer{}}
	l.begin()
	m.leader.Store(l)
	l.links.Go(l.watch)
	if r.record != nil {
		l.links.Go(func() { l.watchDisk(giveUp) })
		l.links.Go(l.recordProgress)
	}
	m.setGreeter(l.greet)

	defer context.AfterFunc(deposed, func() {
		s.Abandon(errDeposed)
		stop(nil)
	})()
	// Queues show all that the log held at the start, so it must be committed before anybody looks.
	if s.Sync(serving) == nil && l.awaitFirstCopy(serving) {
		err = m.Service.Lead(serving, s, l)
	}
	if deposed.Err() != nil {
		err = nil // what the service could not store any more is no fault of this node's
	} else {
		l.handOver()
	}
	m.greeter.Store(nil)
	l.mu.Lock()
	l.over = true
	l.mu.Unlock()
	unlink()
	l.links.Wait()
	m.leader.Store(nil)
	m.confirmed = time.Now()
	switch cause := context.Cause(serving); {
	case errors.Is(cause, errOutdone):
		m.confirmed = time.Time{}
	case errors.Is(cause, errSuperseded):
		err = cause
	}
	return cmp.Or(m.close(s), err)
}

// awaitFirstCopy keeps an elected leader that has never had a message from serving alone. It may be
// an emptied node that an emptied ledger has elected, and would tell consumers that all is gone.
func (l *Leader) awaitFirstCopy(ctx context.Context) bool {
	if l.term == 0 || l.Refusal() == nil || l.store.LastStoreTime() != 0 {
		return true
	}
	l.Logger.Info("the set has no messages yet; waiting for the nodes that --min-in-sync asks for")
	waiting, stop := context.WithCancel(ctx)
	var turningAway sync.WaitGroup
	turningAway.Go(func() { _ = l.Service.Follow(waiting, l.store, nil) }) // an elected node serves nobody as a follower
	for l.Refusal() != nil && l.store.Err() == nil && pause(ctx, retryPause/10) {
	}
	stop()
	turningAway.Wait()
	return ctx.Err() == nil
}

func (l *Leader) handOver() {
	ctx, cancel := context.WithTimeout(l.ctx, 2*silence)
	defer cancel()
	if l.store.Quiesce(ctx) != nil && l.store.Err() == nil {
		return
	}
	l.recordPosition(ctx)
	// A follower that is not waited for gets a moment for the last batches.
	for tries := 0; tries < 20 && l.hasLag(); tries++ {
		pause(ctx, retryPause/10)
	}
	l.greeter.Store(nil)
	l.mu.Lock()
	l.over = true
	l.mu.Unlock()
	for _, c := range l.conns() {
		stop := context.AfterFunc(ctx, c.close)
		_ = c.send(kindResign, nil, nil) // without it the follower waits a little longer
		stop()
	}
	pause(ctx, retryPause/10) // closing at once could destroy it on its way
}

func (l *Leader) isReady() bool { return l.store.Committed() >= l.store.Recovery().End }

// Term is 0 with fixed roles.
func (l *Leader) Term() int64 { return l.term }

// TakeOffsets has adopt store the consumers' offsets that slaves took: at once those
// that came before, and later all others. Adopt returns once they are committed.
func (l *Leader) TakeOffsets(ctx context.Context, adopt func(context.Context, []offsets.Position) error) error {
	l.mu.Lock()
	l.adopt = adopt
	l.mu.Unlock()
	// A slave that was promoted has its own.
	own := offsets.OpenSide(l.store, l.Logger)
	for list := own.List(); len(list) > 0; list = own.List() {
		if err := adopt(ctx, list); err != nil {
			return err
		}
		own.Forget(list)
	}
	return errors.Join(own.Save(), adopt(ctx, l.offsets))
}

// Refusal is the answer to a send that could not get its copies, or nil.
func (l *Leader) Refusal() error {
	if err := l.refusal.Load(); err != nil {
		return *err
	}
	return nil
}

// Shortfall is the answer to a send that is committed without its copies, or that ran out
// of time. Nil leaves a timeout to the disk. Clients count 11 and 12 as sent, so only
// a master that has been told to go on alone uses them.
func (l *Leader) Shortfall(timedOut bool) error {
	switch {
	case timedOut && l.record == nil:
		return nil
	case !l.goesOnAlone:
		return errs.NotEnoughReplicas.Errorf("the replicas have not confirmed the message; it may be stored, but it is not acknowledged")
	case l.droppedSlow.Load():
		return errs.SlaveSlow.Errorf("the slave is not keeping up; the message is stored on the master alone")
	}
	return errs.NoSlave.Errorf("no slave is in sync; the message is stored on the master alone")
}

// watch keeps the in-sync set, and ends the turn when the store or the ledger has to be set right.
func (l *Leader) watch() {
	for failing := false; pause(l.ctx, retryPause/2); {
		select {
		case <-l.store.Stale():
			l.stop(errStale)
		default:
		}
		if l.ledgerLost != nil && l.ledgerLost() {
			l.stop(errLedgerLost)
		}
		err := l.review()
		if err != nil && !failing && l.ctx.Err() == nil && !errors.Is(err, errDeposed) {
			l.Logger.Error("cannot change the in-sync set", "error", err)
		}
		failing = err != nil
	}
}

// watchDisk gives up for a leader whose disk hangs, which its heartbeats would hide.
func (l *Leader) watchDisk(giveUp func()) {
	for durable, since := int64(0), time.Now(); pause(l.ctx, heartbeat); {
		if now, behind := l.store.Durable(); now > durable || !behind {
			durable, since = now, time.Now()
		} else if time.Since(since) > diskPatience && len(l.conns()) > 0 {
			l.Logger.Error("resigning, since the disk does not answer")
			l.greeter.Store(nil)
			giveUp()
		}
	}
}

func (l *Leader) committedPosition() Position { return positionIn(l.epochs, l.store.Committed()) }

func (l *Leader) recordPosition(ctx context.Context) {
	if l.recordCommitted != nil {
		l.recordCommitted(ctx, l.committedPosition())
	}
}

// recordProgress keeps the ledger's committed position recent, within a budget of writes.
func (l *Leader) recordProgress() {
	budget := rate.NewLimiter(rate.Every(positionRefill), positionBurst)
	for recorded := int64(0); pause(l.ctx, positionInterval); {
		if committed := l.store.Committed(); committed > recorded && l.mayRecord() && budget.Allow() {
			l.recordPosition(l.ctx)
			recorded = committed
		}
	}
}
