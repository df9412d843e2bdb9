package replica

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// Any node answers questions, whatever its part. A slave may have no port, so it keeps
// a second connection to its master open, on which that one asks it for sound bytes.

var (
	errTooOld     = errors.New("it runs an older version")
	errNotCalled  = errors.New("it is not connected")
	errUnknownSet = errors.New("the set is not known yet")
)

// A question has one field set.
type question struct {
	Report bool        `json:",omitempty"`
	Want   *store.Want `json:",omitempty"`
	// From asks for the log from an offset on.
	From   *int64 `json:",omitempty"`
	Forget string `json:",omitempty"`
	// Lender offers this connection for Wants.
	Lender string `json:",omitempty"`
}

// ask returns the connection, which the caller closes. To version 1 a question looks like a request for the status.
func (m *Member) ask(ctx context.Context, address string, q question) (*conn, welcome, error) {
	c, w, err := call(ctx, m.Dial, address, hello{StatusOnly: true, Question: &q, Node: Node{Address: m.Address}})
	switch {
	case err != nil:
		return nil, w, err
	case w.Version < mendingVersion:
		err = errTooOld
	case w.Verdict != answering:
		err = errors.New(w.Reason)
	default:
		return c, w, nil
	}
	c.close()
	return nil, w, err
}

func (m *Member) answer(ctx context.Context, c *conn, q question) {
	defer c.closeWith(ctx)()
	if q.Lender != "" {
		m.lenders.serve(ctx, c, q.Lender, m.retryMending)
		return
	}
	err := m.store.use(func(ctx context.Context, s *store.Store) error {
		defer context.AfterFunc(ctx, c.close)()
		switch {
		case q.Forget != "":
			if err := m.forget(q.Forget); err != nil {
				return err
			}
			return c.welcome(welcome{Verdict: answering})
		case q.Report:
			return c.welcome(welcome{Verdict: answering, Report: m.report(s)})
		case q.Want != nil:
			return m.lend(ctx, c, s, *q.Want)
		case q.From == nil:
			return errors.New("it does not know the question")
		}
		if err := c.welcome(welcome{Verdict: answering, Report: m.report(s)}); err != nil {
			return err
		}
		return giveTail(ctx, s, c, *q.From)
	})
	if err != nil {
		c.refuse(err)
	}
}

func (m *Member) lend(ctx context.Context, c *conn, s *store.Store, w store.Want) error {
	// Slaves do not know one another, so their master passes on what one of them has.
	if m.isMaster {
		if err := s.MendForLending(ctx, w); err != nil {
			return err
		}
	}
	b, err := s.Lend(w)
	if err == nil {
		err = c.welcome(welcome{Verdict: answering})
	}
	if err != nil {
		return err
	}
	return c.send(kindBytes, nil, b)
}

func (m *Member) borrow(ctx context.Context, address string, w store.Want) ([]byte, error) {
	c, _, err := m.ask(ctx, address, question{Want: &w})
	if err != nil {
		return nil, err
	}
	defer c.closeWith(ctx)()
	return c.receiveBytes()
}

func (m *Member) retryMending() {
	_ = m.store.use(func(_ context.Context, s *store.Store) error { // a store that is opened tries anyway
		s.RetryMending()
		return nil
	})
}

// peers are the copies from which the store is mended.
func (m *Member) peers() (peers []store.Peer) {
	// A node that has just started is about to learn its set. A master hears from its slaves one by one.
	for began := time.Now(); !m.isMaster && !m.knowsSet.Load() && time.Since(began) < heartbeat; {
		time.Sleep(heartbeat / 20)
	}
	addresses, borrow := m.others(), m.borrow
	if master := m.master.Load(); master != nil {
		addresses = []string{*master}
		if slices.Contains(m.roster.read().Retired, *master) {
			addresses = nil
		}
	} else if m.isMaster {
		borrow = m.lenders.borrow
	}
	for _, address := range addresses {
		peers = append(peers, store.Peer{Name: address, Ask: func(ctx context.Context, w store.Want) ([]byte, error) { return borrow(ctx, address, w) }})
	}
	if !m.knowsSet.Load() {
		peers = append(peers, store.Peer{Name: "of this node", Ask: func(context.Context, store.Want) ([]byte, error) { return nil, errUnknownSet }})
	}
	return peers
}

// lenders are a master's second connections, by the slaves' addresses.
type lenders struct {
	mu    sync.Mutex
	loans map[string]chan loan
}

type loan struct {
	want store.Want
	// result gets the bytes, or is closed without them.
	result chan []byte
}

func (l *lenders) serve(ctx context.Context, c *conn, address string, arrived func()) {
	loans := make(chan loan)
	l.mu.Lock()
	if l.loans == nil {
		l.loans = map[string]chan loan{}
	}
	l.loans[address] = loans
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.loans[address] == loans {
			delete(l.loans, address)
		}
	}()
	arrived()
	tick := time.NewTicker(silence / 3)
	defer tick.Stop()
	for err := c.welcome(welcome{Verdict: answering}); err == nil; {
		// An empty Want is the heartbeat.
		next := loan{result: make(chan []byte, 1)}
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		case next = <-loans:
		}
		var b []byte
		if err = sendJSON(c, kindWant, next.want); err == nil {
			b, err = c.receiveBytes()
		}
		if err == nil {
			next.result <- b
		}
		close(next.result)
	}
}

func (l *lenders) borrow(ctx context.Context, address string, w store.Want) ([]byte, error) {
	l.mu.Lock()
	loans := l.loans[address]
	l.mu.Unlock()
	if loans == nil {
		return nil, errNotCalled
	}
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	next := loan{w, make(chan []byte, 1)}
	select {
	case loans <- next:
		if b, ok := <-next.result; ok {
			return b, nil
		}
	case <-ctx.Done():
	}
	return nil, errNotCalled
}

// lendToMaster keeps a slave's second connection open.
func (m *Member) lendToMaster(ctx context.Context) {
	for rest := retryPause; pause(ctx, rest); {
		rest = retryPause
		master := m.master.Load()
		if master == nil {
			continue
		}
		c, _, err := m.ask(ctx, *master, question{Lender: m.Address})
		if errors.Is(err, errTooOld) {
			rest = time.Second
		} else if err == nil {
			_ = m.lendOn(ctx, c) // the first connection reports what is wrong with the master
		}
	}
}

func (m *Member) lendOn(ctx context.Context, c *conn) error {
	defer c.closeWith(ctx)()
	for {
		w, err := receiveJSON[store.Want](c, kindWant)
		if err != nil {
			return err
		}
		var b []byte
		if w.From < w.To {
			err = m.store.use(func(_ context.Context, s *store.Store) (err error) {
				b, err = s.Lend(w)
				return err
			})
		}
		if err != nil {
			return err
		}
		if err := c.send(kindBytes, nil, b); err != nil {
			return err
		}
	}
}
