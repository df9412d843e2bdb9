package metrics

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
)

var (
	syncBounds  = stats.Bounds{100e3, 250e3, 500e3, 1e6, 2.5e6, 5e6, 10e6, 25e6, 50e6, 100e6, 250e6, 500e6, 1e9, 2.5e9, 10e9}
	writeBounds = stats.Bounds{4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20}
)

// local are the labels of RocketMQ's figures of storage.
func (p *page) local() labels {
	return p.common.with("storage_medium", "disk", "storage_type", "local")
}

func (p *page) addDisk(dir string, syncs, writes *stats.Histogram) {
	p.histogram("uringmq_sync_duration_seconds", "The time of each sync of the log, with its write in sync mode.", syncBounds, float64(time.Second)).add(syncs, p.common)
	p.histogram("uringmq_batch_size_bytes", "The size of each write to the log.", writeBounds, 1).add(writes, p.common)
	space := disk.SpaceOf(dir)
	if space.Size == 0 { // A first start has yet to make the folder.
		return
	}
	p.gauge("uringmq_disk_free_bytes", "Space that the log's file system has left for ordinary users.").add(space.Free, p.common)
	p.gauge("uringmq_disk_size_bytes", "The size of the log's file system.").add(space.Size, p.common)
	p.gauge("rocketmq_storage_size_bytes", "Space in use on the log's file system.").add(space.Used, p.local())
}

func (p *page) addStore(s *store.Store) {
	figures := s.Stats()
	backend, fallback := s.Backend()
	p.gauge("uringmq_store_info", "Always 1: the I/O backend, whether the host denied a better one, and the flush mode.").
		add(1, p.common.with("backend", string(backend), "fallback", strconv.FormatBool(fallback != ""), "flush", string(s.Options().Flush)))
	p.gauge("uringmq_store_failed", "1 once a write or a sync has failed, and sends are refused.").add(oneIf(s.Err() != nil), p.common)
	p.gauge("uringmq_damaged_stretches", "Parts of the log that are known to be damaged, and are not mended.").add(int64(figures.Damaged), p.common)
	p.addDamage(s.Options().Damage)
	p.gauge("uringmq_log_size_bytes", "The length of the log that is kept.").add(figures.LogEnd-figures.LogStart, p.common)
	p.gauge("uringmq_clock_skew_seconds", "How far the system clock has jumped ahead of the store's own time, or 0 while the store follows it.").
		add(int64(figures.ClockIgnored.Round(time.Second).Seconds()), p.common)
	p.counter("uringmq_expired_unread_messages_total", "Messages that retention has deleted before a group had committed them, once for each group.").
		add(figures.ExpiredUnread, p.common)
	p.addRetained(s.Retained())

	const unsynced = "Bytes that were accepted and are not durable yet."
	p.gauge("uringmq_unsynced_bytes", unsynced).add(figures.UnsyncedBytes, p.common)
	p.gauge("rocketmq_storage_flush_behind_bytes", unsynced).add(figures.UnsyncedBytes, p.local())
	p.gauge("rocketmq_storage_dispatch_behind_bytes", "Always 0: a message is in its queue before it is committed.").add(0, p.local())

	reads := p.counter("uringmq_records_read_total", "Records read, from the write buffers, the read cache, mapped segments or directly from the disk.")
	reads.add(figures.TailReads, p.common.with("source", "tail"))
	reads.add(figures.CachedReads, p.common.with("source", "cache"))
	reads.add(figures.MappedReads, p.common.with("source", "mapped"))
	reads.add(figures.DirectReads, p.common.with("source", "direct"))
}

func (p *page) addDamage(counts *store.DamageCounts) {
	p.counter("uringmq_damage_found_total", "Damaged parts of the log that a read, a start or the scrub has met.").add(counts.Found.Load(), p.common)
	p.counter("uringmq_damage_mended_total", "Damaged parts of the log that were made whole again.").add(counts.Repaired.Load(), p.common)
	p.counter("uringmq_damage_mended_bytes_total", "Damaged bytes that were replaced with a replica's.").add(counts.RepairedBytes.Load(), p.common)
	p.counter("uringmq_scrubbed_bytes_total", "Bytes of the log that the scrub has checked.").add(counts.ScrubbedBytes.Load(), p.common)
	p.counter("uringmq_scrub_passes_total", "Times that the scrub has reached the end of the log.").add(counts.ScrubPasses.Load(), p.common)
}

func (p *page) addRetained(retained store.Retained) {
	p.gauge("uringmq_retention_held_bytes", "Log that is past its retention age, and kept for unread messages.").add(retained.Bytes, p.common)
	byPair := map[stats.Pair]int64{}
	for group, list := range retained.Unread {
		for _, u := range list {
			byPair[stats.Pair{Topic: u.Queue.Topic().Name(), Group: group}] += u.To - u.From
		}
	}
	messages := p.gauge("uringmq_retention_held_messages", "Messages that are past their retention age, and that a group has yet to commit.")
	for _, pair := range slices.SortedFunc(maps.Keys(byPair), stats.Pair.Compare) {
		messages.add(byPair[pair], p.pair(pair))
	}
}

func (p *page) addReplicas(status *replica.Status) {
	p.gauge("uringmq_leader", "1 on the master or the leader of replicas.").add(oneIf(status != nil), p.common)
	if status == nil {
		return
	}
	lag := p.gauge("uringmq_replica_lag_bytes", "How much of the leader's log is not durable on a connected replica.")
	inSync := p.gauge("uringmq_replica_in_sync", "1 while commits wait for the replica.")
	var connected int64
	// A replica whose directory was emptied can be listed twice for a while. The connected one counts.
	byAddress := map[string]replica.NodeStatus{}
	for _, node := range status.Nodes {
		if !node.Leader && !byAddress[node.Address].Connected {
			byAddress[node.Address] = node
		}
	}
	for address, node := range byAddress {
		l := p.common.with("replica", address)
		inSync.add(oneIf(node.InSync), l)
		if node.Connected {
			lag.add(*node.LagBytes, l)
			connected++
		}
	}
	p.gauge("uringmq_replicas_connected", "Replicas that are connected to this leader.").add(connected, p.common)
}
