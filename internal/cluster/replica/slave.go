package replica

import (
	"context"
	"errors"
	"sync"

	"github.com/uringmq/uringmq/internal/storage/wait"
)

// RunSlave copies the master's log until ctx ends. Master returns the master's replica address,
// or "" if none is known. Now and then it is told to refresh that, since the last one has failed.
func (m *Member) RunSlave(ctx context.Context, master func(refresh bool) string) error {
	n := newLocalNode(m)
	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	background.Go(func() { n.repair.serveMaster(ctx) })
	return n.run(ctx, func() error {
		return n.asFollower(ctx, nil, func(ctx context.Context, f *follower) error {
			for tries := 0; ; tries++ {
				if address := master(tries%10 == 9); address != "" {
					if err := f.tryFollowMaster(ctx, address); err != nil {
						return err
					}
				}
				if wait.Sleep(ctx, retryInterval) != nil {
					return nil
				}
			}
		})
	})
}

// tryFollowMaster returns an error only if the store must be closed.
func (f *follower) tryFollowMaster(ctx context.Context, address string) error {
	f.repair.master.Store(&address)
	f.repair.knowsSet.Store(true)
	switch err := f.tryFollow(ctx, address, 0); {
	case errors.Is(err, errRejected) && f.members.read().Master == f.leaderAddress:
		// The slave has followed this master before, so it is the master that has changed.
		if f.loggedProblem != err.Error() {
			f.Logger.Error("the master has lost what this slave has; serving on without it. Keep this directory: it may be the only copy", "error", err)
			f.loggedProblem = err.Error()
		}
	case !errors.Is(err, errResigned):
		return err
	}
	return nil
}
