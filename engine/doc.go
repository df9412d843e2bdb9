// Package engine is an embeddable store for messages on Linux: one append-only
// log, written in batches with O_DIRECT through io_uring, with numbered queues
// and a key index over it.
//
// A Store has topics, a Topic has queues, and a Queue is a sequence of messages
// at consecutive offsets. Append stores messages and waits for their
// acknowledgement. Submit and Await split that in two, so that one goroutine
// can keep thousands of messages in flight. Concurrent appends share one write
// and one sync.
//
// A group of consumers has a position in each queue, which it reads with
// Queue.Position and moves with Queue.Commit. Store.Update appends to any queues
// and commits in one atomic step, so a job's results are stored exactly once.
//
// The FlushMode says what an acknowledgement promises. In every mode a reader
// sees only what is durable, so no crash takes back an offset that was read;
// and what was acknowledged can always be read, because a read that wants
// unsynced messages has them synced first.
//
// Reads return views of the store's own memory, which the caller releases.
// Neither appending nor reading recent messages allocates.
//
// All types but Records are safe for concurrent use. One process holds a store
// at a time.
package engine
