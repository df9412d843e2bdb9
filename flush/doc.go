// Package flush is the group commit: it gathers bytes from many goroutines
// into batches, writes them to the log, and tells each when its bytes are safe.
// It is part of package engine's machinery and not an API of its own.
//
// Five watermarks, all of them log offsets, only ever rise and never pass one another:
//
//	reserved    Reserve has handed out the space   the batcher, for any goroutine
//	submitted   handed to the device               the writer, for a worker or a Lane
//	applied     written, and shown to the Sink     the committer, for the same
//	durable     on stable storage                  the same in a durable mode, else for the syncer
//	committed   published through the Sink         the same, or for whoever raises the commit limit
//
// Without replicas there is no commit limit, and what is durable is committed. Sync and
// Each acknowledge at committed, Async at applied and Memory at reserved. In
// every mode readers are shown only what is committed.
//
// The batcher's lock is held just to hand out space: callers copy and checksum outside it.
// When the write buffers are full, Reserve waits, and that is the store's backpressure.
// The next batch gathers while a write is in flight, so the disk's own pace sets the batch size
// and no timer is needed. With compression a write is several batches, which other goroutines compress meanwhile.
//
// The writer has no goroutine. Whoever starts a write waits for it: an event loop, through its Lane, or else one of
// the pipeline's workers. A second write of middling size may join the first in flight, if they share no block.
// They complete in any order, and only an unbroken run of them is applied.
//
// Async needs only that a write outlives the process. Under a light load it writes through the page cache, and
// under a heavy one around it. The kernel keeps the two kinds coherent, provided that they never run at once.
//
// The first failed write or fsync is final. Nothing that was not durable by
// then is acknowledged afterwards.
package flush
