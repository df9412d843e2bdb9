package segment

import "fmt"

// These three move the log's end, so that a replica can line up with its leader. Each takes
// effect in one update of the manifest. Call one straight after Open, and then open the log again.

// Reset discards the whole log, to replicate another from the segment boundary at start.
func (r *Recovery) Reset(origin Origin, start, completeFrom int64) error {
	return r.log.Manifest.beginEpoch(func(m *manifestState) {
		m.Identity.StoreID, m.Identity.Secrets = origin.StoreID, origin.Secrets
		m.Start, m.Limit, m.Durable = start, start, start
		m.CompleteFrom, m.Incarnation = completeFrom, random64()
	})
}

// Truncate ends the log at a durable batch boundary, and drops the segments after it.
// The batches that follow are then of an old epoch, and the next start erases them as a torn tail.
func (r *Recovery) Truncate(end int64) error {
	if m := r.log.Manifest.current(); end < m.Start || end > m.Durable {
		return fmt.Errorf("cannot truncate the log at offset %d: it is durable from %d to %d", end, m.Start, m.Durable)
	}
	limit := end
	if f := r.log.find(end); f != nil && end > f.start {
		limit = f.end
	}
	return r.log.Manifest.beginEpoch(func(m *manifestState) { m.Limit, m.Durable = limit, end })
}

// AppendDamage extends the log by a range that reads as damage, in place of one that the leader has lost.
func (r *Recovery) AppendDamage(lost Range) error {
	l := r.log
	f := l.find(lost.From)
	if durable := l.Manifest.Durable(); f == nil || lost.To > f.end || lost.From != max(durable, f.firstBatch()) {
		return fmt.Errorf("cannot add the log offsets %d to %d to a log that ends at %d", lost.From, lost.To, durable)
	}
	if err := l.Repairer.prunePatches(); err != nil {
		return err
	}
	// A plain file may hold frames of an earlier history. A compressed one was truncated at the log's end.
	zeros := make([]byte, min(lost.To-lost.From, MaxBatchSize))
	for at := lost.From; at < lost.To && !f.compressed; at += MaxBatchSize {
		if err := l.Repairer.overwrite(zeros[:min(lost.To-at, MaxBatchSize)], at, f.end); err != nil {
			return err
		}
	}
	return l.Manifest.beginEpoch(func(m *manifestState) { m.Durable = lost.To })
}
