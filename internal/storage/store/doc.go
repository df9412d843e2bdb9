// Package store is the message store: it joins the log, the group commit, the
// queues and the indexes. Package engine is its public face; the broker uses
// it directly, for the parts that engine does not offer.
//
// The log is the only truth. Messages, timers, topics and the broker's state are
// all frames in it. Everything else is a derived structure, built by applying
// those frames in order. The same code applies a batch that was just written and
// one that recovery reads, so the two cannot disagree.
//
// A queue has three counts, which never pass one another:
//
//	next      offsets handed out      an append, under the pipeline's lock
//	applied   entries added           the pipeline's writer
//	visible   entries now committed   whichever goroutine committed them
//
// Readers see only visible entries, so no crash takes back an offset that one
// of them has seen. A reader that wants acknowledged entries beyond those has
// them fsynced first.
//
// A Store only joins its parts. Each part has its own state and lock, and uses
// only parts that are above it in this list:
//
//	core           core.go           the options, the disk, the log and the pipeline
//	SideFiles      sidefiles.go      the few small files that are not derived from the log
//	damageTracker  damage.go         the ranges of the log that are known to be damaged
//	derivedSet     derived.go        applies frames to the structures in derived_*.go
//	checkpointer   checkpointer.go   writes those to files; appends wait if it falls behind
//	appender       append.go         the one way into the log
//	Reader         reader.go         the one way out of it
//	Catalog        catalog.go        changes topics and the broker's state
//	Leases         leases.go         records what POP consumers hold, and are done with
//	Timers         timers.go         delivers timers when they are due
//	Transactions   transactions.go   commits or rolls back half messages
//	retention      retention.go      prepares new segments and expires old ones
//	Replicator     replication.go    streams the log as a leader, or follows one
//	Repairer       repair.go         replaces damaged bytes with a replica's
//	scrubber       scrub.go          reads the whole log to find damage early
//
// The checkpointer and the retention loop each run a goroutine, and so do the
// Repairer and the scrubber if they are configured. Topic and Queue are handles,
// whose methods call the parts.
package store
