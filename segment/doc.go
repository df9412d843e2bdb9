// Package segment keeps the CommitLog: a sequence of preallocated files that holds
// batches of checksummed frames. It is part of package engine's machinery and
// not an API of its own. docs/formats.md draws the bytes.
//
// Three rules let recovery tell a torn write from damage:
//
//   - Every byte below the log's end was written by the log's present history.
//     Padding is written as zeros, so nothing older shows through a gap.
//   - A frame's checksum covers its log offset and a secret of the store, so
//     neither a reused file nor a message body can pass for a frame.
//   - Each batch opens with a header that holds its epoch and the durable watermark,
//     the offset below which the log was durable when the batch was written. A bad
//     checksum below any later watermark is damage. Above them all it is a torn write.
//
// A small batch tops up the last partial block instead of padding it. That
// rewrites acknowledged bytes with the same values, and relies on what every
// log on a page cache relies on: after a power cut a sector holds its old or
// its new content.
//
// A [Log] is the list of segments. Each job on it has a type of its own:
//
//	Manifest    stores the log's identity, extent, epoch and durable watermark
//	Recovery    finds the log's end after a start, and returns the Writer
//	Writer      turns batches into writes
//	Reader      reads frames for consumers, and batches for replicas
//	Allocator   preallocates, recycles and frees segment files
//	Repairer    finds damage, and overwrites it with a replica's bytes
package segment
