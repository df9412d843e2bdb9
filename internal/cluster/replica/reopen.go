package replica

import (
	"context"
	"errors"
	"sync"

	"github.com/uringmq/uringmq/internal/storage/store"
)

var errNotOpen = errors.New("its store is not open")

// A storeSlot lends the open store to goroutines that outlast it.
type storeSlot struct {
	mu    sync.Mutex
	store *store.Store
	open  context.Context
	close context.CancelFunc
	users sync.WaitGroup
}

func (o *storeSlot) fill(s *store.Store) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.store = s
	o.open, o.close = context.WithCancel(context.Background())
}

// empty returns once nobody uses the store.
func (o *storeSlot) empty() {
	o.mu.Lock()
	o.store = nil
	o.close()
	o.mu.Unlock()
	o.users.Wait()
}

// use runs a function on the store, with a context that ends when that is to be closed.
func (o *storeSlot) use(do func(context.Context, *store.Store) error) error {
	o.mu.Lock()
	s, open := o.store, o.open
	if s == nil {
		o.mu.Unlock()
		return errNotOpen
	}
	o.users.Add(1)
	o.mu.Unlock()
	defer o.users.Done()
	return do(open, s)
}

// errStale has the store opened again.
var errStale = errors.New("the store's views lack what has been mended")

func (m *Member) open(part store.Replication) (*store.Store, error) {
	part.Peers = m.peers
	s, err := m.Open(part)
	if err != nil {
		return nil, err
	}
	if err := m.loadRoster(s); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	m.store.fill(s)
	return s, nil
}

func (m *Member) close(s *store.Store) error {
	_ = m.saveRoster() // keepRoster reports why it cannot
	m.store.empty()
	return s.Close()
}

// reopening runs use on the store of a follower, and again after each reshaping or mending that use returns as its error.
func (m *Member) reopening(ctx context.Context, use func(*store.Store) error) error {
	var reshape *store.Reshape
	for ctx.Err() == nil {
		s, err := m.open(store.Replication{Follows: true, Reshape: reshape})
		if err != nil {
			return err
		}
		err = use(s)
		if closeErr := m.close(s); closeErr != nil {
			return closeErr
		}
		var again bool
		if reshape, again = errors.AsType[*store.Reshape](err); !again && !errors.Is(err, errStale) {
			return err
		}
	}
	return nil
}
