package replica

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/uringmq/uringmq/internal/store"
)

// slaveWait is how long a starting master listens for a slave that has gone on without it.
const slaveWait = 2 * time.Second

// RunSlave copies the master's log until ctx ends. Master returns its replica
// address, or "" if none is known, and is told whether the last one has failed.
func (m *Member) RunSlave(ctx context.Context, master func(failed bool) string) error {
	return m.run(ctx, func() error {
		return m.following(ctx, func(ctx context.Context, f *follower) error {
			for tries := 0; ; tries++ {
				// Asking the name servers is not for every try.
				if address := master(tries%10 == 9); address != "" {
					if err := f.attempt(ctx, address, 0); err != nil && !errors.Is(err, errResigned) {
						return err
					}
				}
				if !pause(ctx, retryPause) {
					return nil
				}
			}
		})
	})
}

// RunMaster leads until ctx ends. A synchronous master waits for its slaves while they keep up.
// With none in sync it refuses sends, unless minInSync is 1.
func (m *Member) RunMaster(ctx context.Context, synchronous bool, minInSync int) error {
	return m.run(ctx, func() error {
		r := rules{waits: synchronous, copies: max(minInSync, 2), goesOnAlone: minInSync == 1}
		if err := m.meetSlave(ctx, &r); err != nil || ctx.Err() != nil {
			return err
		}
		return m.lead(ctx, context.Background(), r)
	})
}

// meetSlave takes from the first slave that calls what it has and this master lacks: consumers'
// offsets, and batches that a power cut took here and that consumers may have read there.
func (m *Member) meetSlave(ctx context.Context, r *rules) (err error) {
	m.setGreeter(sayStarting)
	s, err := m.Open(store.Replication{Follows: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	own := s.History()
	if own.End == own.Start {
		return nil
	}
	type visit struct {
		conn  *conn
		hello hello
		done  chan struct{}
	}
	waiting, stop := context.WithTimeout(ctx, slaveWait)
	defer stop()
	visits := make(chan visit)
	m.setGreeter(func(c *conn, h hello) {
		if v := (visit{c, h, make(chan struct{})}); !h.StatusOnly && h.Term == 0 && h.History.Origin == own.Origin {
			select {
			case visits <- v:
				<-v.done
			case <-waiting.Done():
			}
		}
		sayStarting(c, h)
	})
	defer m.setGreeter(sayStarting)
	select {
	case <-waiting.Done():
	case v := <-visits:
		defer close(v.done)
		// The first sends wait for this slave, instead of going without it.
		slave := v.hello
		r.offsets, r.inSync = slave.Offsets, []Node{slave.Node}
		if shared, _ := own.SharedWith(slave.History); shared < own.End || slave.History.End == own.End {
			break
		}
		if err := fetchTail(ctx, s, v.conn, own.End); err != nil {
			m.Logger.Warn("could not take the slave's longer log", "slave", slave.Node.Address, "error", err)
		} else {
			m.Logger.Info("took the slave's longer log", "slave", slave.Node.Address, "bytes", slave.History.End-own.End)
		}
	}
	return nil
}

func fetchTail(ctx context.Context, s *store.Store, c *conn, from int64) error {
	defer c.closeWith(ctx)()
	if err := sendJSON(c, kindWelcome, welcome{Verdict: fetching, From: from}); err != nil {
		return err
	}
	for {
		k, payload, err := c.receive()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case k != kindLog:
			return errUnexpected(k)
		}
		if err := takeLog(ctx, s, payload); err != nil {
			return err
		}
	}
}
