package store

import (
	"context"
	"errors"
	"sync"

	"github.com/uringmq/uringmq/internal/storage/wait"
)

var errNotAgreed = errors.New("the log's end is not committed")

// agreement knows how much of the log no other node can make this one take back.
type agreement struct {
	*core
	// leaderCommitted is how far a follower's leader has committed.
	leaderCommitted wait.Watermark

	mu sync.Mutex
	// A follower may expire its log up to leaderStart once it has agreed up to startAsOf.
	// The leader's snapshot and relocated messages lie below that.
	leaderStart, startAsOf int64
}

func (a *agreement) end() int64 {
	if a.options.Follows {
		return min(a.leaderCommitted.Load(), a.pipeline.Committer.Durable())
	}
	return a.pipeline.Committer.Committed()
}

// await returns once end has reached offset. With replicas it soon gives up with
// errNotAgreed, since their commit may be waiting for the caller's other work.
func (a *agreement) await(offset int64) error {
	if !a.options.Follows && !a.options.WaitsForReplicas {
		return a.pipeline.Sync(a.background, offset)
	}
	ctx, cancel := context.WithTimeout(a.background, roundInterval)
	defer cancel()
	if a.pipeline.Sync(ctx, offset) != nil || a.options.Follows && a.leaderCommitted.Wait(ctx, offset) != nil {
		return errNotAgreed
	}
	return nil
}

func (a *agreement) setLeaderProgress(committed, start int64) {
	a.leaderCommitted.Advance(min(committed, a.pipeline.Reserved()))
	a.mu.Lock()
	defer a.mu.Unlock()
	// The pair stays until it has been used. A follower that is catching up would never reach the newest one.
	if own := a.log.Start(); a.leaderStart <= own && start > own {
		a.leaderStart, a.startAsOf = start, committed
	}
}

// followerStart returns the log offset up to which a follower may expire now.
func (a *agreement) followerStart() int64 {
	a.mu.Lock()
	start, asOf := a.leaderStart, a.startAsOf
	a.mu.Unlock()
	if a.end() < asOf {
		return 0
	}
	return start
}
