package store

import (
	"errors"
	"slices"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/segment"
)

// FuzzControlFrames replays any payload as a frame. It must be
// applied or rejected, and a snapshot of what was applied must say the same again.
func FuzzControlFrames(f *testing.F) {
	for _, c := range []control{
		topicSpec{"u", 2, []byte("settings")}.frame(2),
		stateFrames(1, []Change{{Key: "k", Value: "v"}, {Key: "gone", Delete: true}})[0],
		{kindQueueEnds, 1, appendQueueEnd(nil, 0, 7)},
		{kindTopicDeleted, 1, nil},
		countersFrame(5, 6),
		deliveredFrame(timerindex.Watermark{Below: 9, Through: timerindex.Last}, []timerindex.Entry{{Topic: 1}}),
		rollbackFrame(7),
	} {
		f.Add(uint8(c.kind), uint8(c.topic), c.payload)
	}
	replay := func(t *testing.T, frames []control) (snapshot []control, err error) {
		s, err := attach(t.Context(), "/", Options{Disk: simdisk.New(1).Boot().Disk()}, serving)
		must(t, err)
		defer func() { must(t, s.release()) }()
		s.derived.queues.startExpired = true // so that a far queue end costs no memory
		for _, c := range frames {
			frame := append(make(segment.Frame, segment.FrameHeaderSize), c.payload...)
			s.log.Secrets().Seal(frame, 0, c.kind, c.topic)
			if _, err := s.derived.apply(frame, 0); err != nil {
				return nil, err
			}
		}
		catalog := s.derived.catalog.copy()
		return append(catalog.frames(s.derived.times.latest), s.derived.leases.copy().frames()...), nil
	}
	f.Fuzz(func(t *testing.T, kind, topic uint8, payload []byte) {
		if hasRecord(segment.Kind(kind)) || segment.Kind(kind) == segment.KindBatchHeader || segment.Kind(kind) == kindQueueEnds && len(payload) > queueEndSize {
			return
		}
		once, err := replay(t, []control{topicSpec{"t", 1, nil}.frame(1), {segment.Kind(kind), uint32(topic), payload}})
		if errors.Is(err, segment.ErrIncompatible) {
			return
		}
		twice, err := replay(t, once)
		if err != nil || !slices.EqualFunc(once, twice, func(a, b control) bool { return a.kind == b.kind && slices.Equal(a.payload, b.payload) }) {
			t.Fatalf("%v became %v, %v", once, twice, err)
		}
	})
}
