package store

import (
	"errors"
	"fmt"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

// The store's own errors.
var (
	ErrNotFound   = errors.New("not found")
	ErrInvalid    = errors.New("invalid argument")
	ErrOutOfRange = errors.New("the offset is outside the queue")
	// ErrTooManyPending means that a timer or a half message would pass a limit on those that are pending.
	ErrTooManyPending = errors.New("too many messages are pending")
	// ErrDamaged means that a read with Records.Strict has met messages that were lost to damage.
	ErrDamaged = errors.New("the log is damaged")
	// ErrRepairing means that a read has met damage of which a replica may have a sound copy.
	ErrRepairing = errors.New("the log is damaged here, and is being repaired")
)

// The errors of the packages below the store, so that its callers need not import those.
var (
	// ErrClosed means that the store has been closed.
	ErrClosed = flush.ErrClosed
	// ErrFailed wraps the failed write or fsync after which the store takes no more appends.
	ErrFailed = flush.ErrFailed
	// ErrFollowing means that the store is a follower, which takes no appends.
	ErrFollowing = flush.ErrFollowing
	// ErrFull means that the disk has no room, and nothing was stored.
	ErrFull = segment.ErrFull
	// ErrColdLimit means that a read would have to wait too long under Options.ColdReadRate.
	ErrColdLimit = segment.ErrColdLimit
	// ErrWouldBlock means that a read with Records.NoWait has to be made again without it.
	ErrWouldBlock = wait.ErrWouldBlock
)

// errRepaired tells a read to start again, because the damage that it met is gone.
var errRepaired = fmt.Errorf("%w: try again", ErrRepairing)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}
