package store

import (
	"errors"
	"testing"
	"time"

	"github.com/uringmq/uringmq/segment"
)

// backlog leaves count messages of 8 KiB in queue 0, and none of them in memory.
func (r *rig) backlog(count int) {
	for range count {
		r.append(0, 8<<10)
	}
	must(r.t, r.Close())
	r.open(r.options)
	time.Sleep(time.Second)
}

func (r *rig) drain(count int64) (took time.Duration, rejections int) {
	began := time.Now()
	var out Records
	defer out.Release()
	for next := int64(0); next < count; next += int64(len(out.List)) {
		if err := r.topic.Queues()[0].Read(r.t.Context(), next, ReadLimits{Count: 8}, nil, &out); errors.Is(err, segment.ErrColdLimit) {
			rejections++
			time.Sleep(time.Second)
		} else {
			must(r.t, err)
		}
	}
	return time.Since(began), rejections
}

// The clock is the simulation's, so these times are exact.
func TestABacklogIsReadAtTheColdRate(t *testing.T) {
	for name, segmentSize := range map[string]int64{"sealed segments": 256 << 10, "the active segment": 8 << 20} {
		t.Run(name, func(t *testing.T) {
			simulate(t, Options{SegmentSize: segmentSize, ColdReadRate: 1 << 20}, func(r *rig) {
				r.backlog(512)
				if took, rejections := r.drain(512); took < 3*time.Second || took > 5*time.Second || rejections > 0 {
					r.t.Errorf("4 MiB at 1 MiB/s took %v, with %d rejections", took, rejections)
				}
				r.append(0, 100)
				began := time.Now()
				var out Records
				defer out.Release()
				must(r.t, r.topic.Queues()[0].Read(r.t.Context(), 512, ReadLimits{}, nil, &out))
				if len(out.List) != 1 || time.Since(began) > 0 {
					r.t.Errorf("a reader of the tail got %d messages after %v", len(out.List), time.Since(began))
				}
			})
		})
	}
}

func TestAReaderIsRejectedRatherThanHeldForLong(t *testing.T) {
	simulate(t, Options{SegmentSize: 256 << 10, ColdReadRate: 16 << 10}, func(r *rig) {
		r.backlog(64)
		if took, rejections := r.drain(64); rejections == 0 || took < 15*time.Second {
			r.t.Errorf("512 KiB at 16 KiB/s took %v, with %d rejections", took, rejections)
		}
	})
}
