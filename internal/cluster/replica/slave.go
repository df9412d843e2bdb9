package replica

import (
	"context"
	"errors"
	"sync"
)

// RunSlave copies the master's log until ctx ends. Master returns its replica
// address, or "" if none is known, and is told whether the last one has failed.
func (m *Member) RunSlave(ctx context.Context, master func(failed bool) string) error {
	ctx, stop := context.WithCancel(ctx)
	var lending sync.WaitGroup
	defer lending.Wait()
	defer stop()
	lending.Go(func() { m.lendToMaster(ctx) })
	return m.run(ctx, func() error {
		return m.following(ctx, func(ctx context.Context, f *follower) error {
			for tries := 0; ; tries++ {
				// Asking the name servers is not for every try.
				if address := master(tries%10 == 9); address != "" {
					if err := f.attemptAsSlave(ctx, address); err != nil {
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

func (f *follower) attemptAsSlave(ctx context.Context, address string) error {
	f.master.Store(&address)
	f.knowsSet.Store(true)
	switch err := f.attempt(ctx, address, 0); {
	case errors.Is(err, errRefused) && f.roster.read().Master == f.leaderAddress:
		// The slave has followed this master before, so it is the master that has changed.
		if f.trouble != err.Error() {
			f.Logger.Error("the master has lost what this slave has; serving on without it. Keep this directory: it may be the only copy", "error", err)
			f.trouble = err.Error()
		}
	case !errors.Is(err, errResigned):
		return err
	}
	return nil
}
