// Package segment keeps the CommitLog: a row of preallocated files that holds
// batches of checksummed frames. It is part of package engine's machinery and
// not an API of its own. docs/formats.md draws the bytes.
//
// Three rules make recovery decidable:
//
//   - Every byte below the log's end was written by the log's present history.
//     Padding is written as zeros, so nothing older shows through a gap.
//   - A frame's checksum covers its log offset and a secret of the store, so
//     neither a reused file nor a message body can pass for a frame.
//   - Each batch opens with a stamp that names its epoch and how much of the
//     log was durable before it. A later stamp is the witness that tells damage
//     to durable data from a write that a crash tore.
//
// A small batch tops up the last partial block instead of padding it. That
// rewrites acknowledged bytes with the same values, and relies on what every
// log on a page cache relies on: after a power cut a sector holds its old or
// its new content.
package segment
