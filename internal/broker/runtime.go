package broker

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk"
)

// withoutCounterpart are RocketMQ's figures of parts that this broker does not
// have. They are 0, because its exporter drops all figures if one is missing.
var withoutCounterpart = strings.Fields(`
	sendThreadPoolQueueSize sendThreadPoolQueueCapacity sendThreadPoolQueueHeadWaitTimeMills pullThreadPoolQueueHeadWaitTimeMills
	queryThreadPoolQueueSize queryThreadPoolQueueCapacity queryThreadPoolQueueHeadWaitTimeMills
	dispatchMaxBuffer dispatchBehindBytes pageCacheLockTimeMills
	startAcceptSendRequestTimeStamp remainTransientStoreBufferNumbs`)

// An informant adds to the runtime information. The registrar is one: it tells other nodes who has the broker's name.
type informant interface{ RuntimeInfo() map[string]string }

func (s *session) runtimeInfo(request *wire.Command) error {
	header := request.Header
	s.flushTally()
	return s.later(header, func() error {
		table := s.texts()
		maps.Copy(table, s.latencies())
		for name, value := range s.numbers(s.oldestStoreTime()) {
			table[name] = strconv.FormatInt(value, 10)
		}
		for _, name := range withoutCounterpart {
			table[name] = "0"
		}
		if routes, ok := s.config.Routes.(informant); ok {
			maps.Copy(table, routes.RuntimeInfo())
		}
		return s.answer(header, wire.AppendJSON(nil, map[string]map[string]string{"table": table}))
	})
}

func (b *Broker) numbers(oldestStoreTime int64) map[string]int64 {
	log, puts := b.store.Stats(), b.stats.Puts.Totals()
	yesterday, today := b.stats.Midnights()
	return map[string]int64{
		"bootTimestamp":               b.started.UnixMilli(),
		"brokerVersion":               wire.Version,
		"commitLogMinOffset":          log.LogStart,
		"commitLogMaxOffset":          log.LogEnd,
		"earliestMessageTimeStamp":    oldestStoreTime,
		"putMessageTimesTotal":        log.Messages,
		"putMessageSizeTotal":         puts.Bytes,
		"msgPutTotalYesterdayMorning": yesterday.Puts,
		"msgPutTotalTodayMorning":     today.Puts,
		"msgPutTotalTodayNow":         puts.Messages,
		"msgGetTotalYesterdayMorning": yesterday.Gets,
		"msgGetTotalTodayMorning":     today.Gets,
		"msgGetTotalTodayNow":         b.stats.Gets.Totals().Messages,
		"pullThreadPoolQueueSize":     b.waiting.Load() - 1, // without this request
		"pullThreadPoolQueueCapacity": int64(b.config.MaxParkedPulls),
		"uringmqSyncs":                log.Syncs,
		"uringmqBytesWritten":         log.BytesWritten,
		"uringmqPeakUnsyncedBytes":    log.PeakUnsyncedBytes,
	}
}

func (b *Broker) texts() map[string]string {
	now, puts := time.Now(), b.stats.Puts.Totals()
	rates := func(of func(stats.Window) float64) string {
		return fmt.Sprintf("%.2f %.2f %.2f", of(stats.TenSeconds), of(stats.Minute), of(stats.TenMinutes))
	}
	messages := func(m *stats.Meter) string {
		return rates(func(w stats.Window) float64 { return m.MessageRate(w, now) })
	}
	calls := func(meters ...*stats.Meter) string {
		return rates(func(w stats.Window) (rate float64) {
			for _, m := range meters {
				span := m.Over(w, now)
				rate += span.Rate(span.Requests)
			}
			return rate
		})
	}
	var space unix.Statfs_t
	used := "-1" // RocketMQ's word for unknown
	if unix.Statfs(b.store.Dir(), &space) == nil && space.Blocks > 0 {
		used = fmt.Sprintf("%.4f", float64(space.Blocks-space.Bfree)/float64(space.Blocks-space.Bfree+space.Bavail))
	}
	size := func(blocks uint64) string { return humanize.IBytes(uint64(disk.BlockBytes(&space, blocks))) }
	backend, _ := b.store.Backend()
	return map[string]string{
		"brokerVersionDesc":        wire.VersionName,
		"brokerActive":             strconv.FormatBool(b.store.Err() == nil),
		"runtime":                  now.Sub(b.started).Round(time.Second).String(),
		"putTps":                   messages(&b.stats.Puts),
		"getTransferredTps":        messages(&b.stats.Gets),
		"getTransferedTps":         messages(&b.stats.Gets), // as 4.9 spells it
		"getFoundTps":              calls(&b.stats.Gets),
		"getMissTps":               calls(&b.stats.Misses),
		"getTotalTps":              calls(&b.stats.Gets, &b.stats.Misses),
		"putMessageAverageSize":    fmt.Sprintf("%.1f", float64(puts.Bytes)/float64(max(puts.Messages, 1))),
		"commitLogDiskRatio":       used,
		"consumeQueueDiskRatio":    used,
		"commitLogDirCapacity":     fmt.Sprintf("Total : %s, Free : %s.", size(space.Blocks), size(space.Bavail)),
		"remainHowManyDataToFlush": humanize.IBytes(uint64(b.store.Stats().UnsyncedBytes)),
		"uringmqBackend":           string(backend),
	}
}

// oldestMessage holds until the log's start moves.
type oldestMessage struct{ logStart, storeTime int64 }

// oldestStoreTime is -1 if the log has no message, or cannot be read: the other
// figures matter most when the disk is failing.
func (s *session) oldestStoreTime() int64 {
	logStart := s.store.Stats().LogStart
	if known := s.oldest.Load(); known != nil && known.logStart == logStart {
		return known.storeTime
	}
	s.reads <- struct{}{}
	defer func() { <-s.reads }()
	storeTime, err := s.store.FirstStoreTime(s.ctx)
	if err != nil || storeTime == 0 {
		return -1
	}
	s.oldest.Store(&oldestMessage{logStart, storeTime})
	return storeTime
}
