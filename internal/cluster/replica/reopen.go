package replica

import (
	"context"
	"errors"
	"sync"

	"github.com/uringmq/uringmq/internal/storage/store"
)

var (
	errNotOpen = errors.New("its store is not open")
	// errStale has the store opened again.
	errStale = errors.New("the store's derived structures lack what has been repaired")
)

// A storeSlot shares the open store with goroutines that outlast it.
type storeSlot struct {
	mu     sync.Mutex
	store  *store.Store
	ctx    context.Context
	cancel context.CancelFunc
	users  sync.WaitGroup
}

func (o *storeSlot) set(s *store.Store) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.store = s
	o.ctx, o.cancel = context.WithCancel(context.Background())
}

// clear returns once nobody uses the store.
func (o *storeSlot) clear() {
	o.mu.Lock()
	o.store = nil
	o.cancel()
	o.mu.Unlock()
	o.users.Wait()
}

// use runs do on the store, with a context that ends when the store is about to be closed.
func (o *storeSlot) use(do func(context.Context, *store.Store) error) error {
	o.mu.Lock()
	s, ctx := o.store, o.ctx
	if s == nil {
		o.mu.Unlock()
		return errNotOpen
	}
	o.users.Add(1)
	o.mu.Unlock()
	defer o.users.Done()
	return do(ctx, s)
}

func (n *localNode) openStore(role store.Replication) (*store.Store, error) {
	role.Peers, role.AdmitExtended = n.repair.peers, n.members.admitExtended
	s, err := n.Open(role)
	if err != nil {
		return nil, err
	}
	if err := n.members.load(s, n.isMaster); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	n.slot.set(s)
	return s, nil
}

func (n *localNode) closeStore(s *store.Store) error {
	_ = n.members.save() // saveRegularly logs why it fails
	n.slot.clear()
	return s.Close()
}

// withFollowerStore runs use on the store, opened as a follower's. If use
// returns a *store.Realignment or errStale, it opens the store anew and runs use again.
func (n *localNode) withFollowerStore(ctx context.Context, use func(*store.Store) error) error {
	var realignment *store.Realignment
	for ctx.Err() == nil {
		s, err := n.openStore(store.Replication{Follows: true, Realign: realignment})
		if err != nil {
			return err
		}
		err = use(s)
		if closeErr := n.closeStore(s); closeErr != nil {
			return closeErr
		}
		realignment, _ = errors.AsType[*store.Realignment](err)
		if realignment == nil && !errors.Is(err, errStale) {
			return err
		}
	}
	return nil
}
