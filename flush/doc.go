// Package flush is the group commit: it gathers bytes from many goroutines
// into batches, writes them to the log, and tells each when its bytes are safe.
// It is part of package engine's machinery and not an API of its own.
//
// Five watermarks, all of them log offsets, only ever rise and never pass one another:
//
//	reserved    Reserve has handed out the space   the batcher, for any goroutine
//	submitted   handed to the device               the writer
//	applied     written, and shown to the Sink     the committer, for the writer
//	durable     on stable storage                  the same in a durable mode, else for the syncer
//	committed   published through the Sink         the same, or for whoever raises the commit limit
//
// Without replicas there is no commit limit, and what is durable is committed. Sync and
// Each acknowledge at committed, Async at applied and Memory at reserved. In
// every mode readers are shown only what is committed.
//
// The batcher's lock is held just to hand out space: callers copy and checksum outside it.
// When the write buffers are full, Reserve waits, and that is the store's backpressure.
// One write is in flight at a time and the next batch gathers meanwhile, so the
// disk's own pace sets the batch size and no timer is needed. With compression a
// write is several batches, which other goroutines compress meanwhile.
//
// The first failed write or fsync is final. Nothing that was not durable by
// then is acknowledged afterwards.
package flush
