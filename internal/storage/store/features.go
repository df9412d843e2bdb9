package store

import (
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

// A frame is extended if the first release cannot read it. The manifest gets a feature bit before the log gets such a frame,
// so that release refuses the store untouched. A store that never uses POP or a recall stays readable for it.

func isExtended(f segment.Frame) bool {
	if f.Kind() != kindTopic {
		return f.Kind() >= kindLeases && f.Kind() < kindCount
	}
	spec, _ := parseTopic(f.Payload()) // applying the frame reports the error
	return spec.isExtended()
}

func (t topicSpec) isExtended() bool { return record.IsPopRetryTopic(t.name) }

// useExtendedFrames must succeed before an extended frame is appended.
func (c *core) useExtendedFrames() error {
	if c.extended.Load() {
		return nil
	}
	if c.options.Follows {
		return ErrFollowing
	}
	if admit := c.options.AdmitExtended; admit != nil {
		if err := admit(); err != nil {
			return err
		}
	}
	return c.markExtended()
}

func (c *core) markExtended() error {
	if err := c.enter(); err != nil {
		return err
	}
	defer c.leave()
	if err := c.log.Manifest.Extend(); err != nil {
		return err
	}
	c.extended.Store(true)
	return nil
}

// noteFrames is for frames that this store did not make, or made under a manifest that is lost.
func (c *core) noteFrames(frames []byte) error {
	if c.extended.Load() {
		return nil
	}
	for _, f := range segment.Frames(frames, 0) {
		if isExtended(f) {
			return c.markExtended()
		}
	}
	return nil
}

// IsExtended reports whether the log may have frames that a node of the first release cannot take.
func (r *Replicator) IsExtended() bool { return r.extended.Load() }
