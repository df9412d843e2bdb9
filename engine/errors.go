package engine

import (
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/host"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/segment"
)

// Errors wrap one of these where it applies; test with errors.Is.
var (
	// ErrInvalid means that an option, a name or a message is not allowed.
	ErrInvalid = store.ErrInvalid
	// ErrTooLarge means that a message or an append is over its limit.
	ErrTooLarge = record.ErrTooLarge
	// ErrNotFound means that there is no such topic, queue, group or message.
	ErrNotFound = store.ErrNotFound
	// ErrOutOfRange means that an offset has expired, or is beyond its queue's end.
	ErrOutOfRange = store.ErrOutOfRange
	// ErrConflict means that a group was not at a Commit's From. Nothing of the Update was stored.
	ErrConflict = store.ErrConflict
	// ErrDamaged means that a read has met messages that fail their checksums, or
	// that a recovery found lost. The rest of the store can still be read.
	ErrDamaged = store.ErrDamaged
	// ErrFull means that the disk has no room, and nothing was stored. Appends
	// succeed again soon after space returns.
	ErrFull = store.ErrFull
	// ErrFailed means that a write or a sync failed. The store serves what is
	// durable, and takes no appends until it is opened again.
	ErrFailed = store.ErrFailed
	// ErrClosed means that the store has been closed.
	ErrClosed = store.ErrClosed
	// ErrLocked means that another process holds the store.
	ErrLocked = disk.ErrLocked
	// ErrVolatile means that a power cut could take the whole store, whatever the
	// FlushMode. Open has made nothing. See Options.AllowVolatile.
	ErrVolatile = host.ErrVolatile
	// ErrCorrupt means that a part of the log is missing. Open has changed nothing.
	ErrCorrupt = segment.ErrCorrupt
	// ErrIncompatible means that a file is of a newer format or from another
	// store. Open has not changed the log.
	ErrIncompatible = segment.ErrIncompatible
)
