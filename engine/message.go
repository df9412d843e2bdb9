package engine

import (
	"fmt"
	"sync"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// A Message is what is appended. Its tag, keys and properties together have at
// most 32 KiB, and none of them may contain the bytes 0x01 or 0x02.
type Message struct {
	// Body has at most 7 MiB.
	Body []byte
	// Tag is what ReadOptions.Tags selects by.
	Tag string
	// Keys are what Topic.Query finds by. A key is not empty and has no spaces.
	Keys []string
	// Properties are the application's own. The names TAGS and KEYS are taken.
	Properties []Property
}

// A Property is a named value of a message.
type Property struct{ Name, Value string }

// A converter turns messages into the store's form, in memory that is reused.
type converter struct {
	messages   []record.Message
	properties record.Properties
}

var converters = sync.Pool{New: func() any { return new(converter) }}

func (c *converter) recycle() {
	clear(c.messages)
	c.messages, c.properties = c.messages[:0], c.properties[:0]
	converters.Put(c)
}

func (c *converter) convert(messages []Message) error {
	for i := range messages {
		m := &messages[i]
		if err := m.check(); err != nil {
			return err
		}
		start := len(c.properties)
		c.properties = record.AppendLabels(c.properties, m.Tag, m.Keys)
		for _, p := range m.Properties {
			c.properties = record.AppendProperty(c.properties, p.Name, p.Value)
		}
		c.messages = append(c.messages, record.Message{Body: m.Body, Properties: c.properties[start:]})
	}
	return nil
}

func (m *Message) check() error {
	if err := record.CheckLabels(m.Tag, m.Keys); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	for _, p := range m.Properties {
		switch {
		case p.Name == "" || p.Name == record.PropertyTag || p.Name == record.PropertyKeys:
			return fmt.Errorf("%w: a property cannot be named %q", ErrInvalid, p.Name)
		case record.HasSeparator(p.Name) || record.HasSeparator(p.Value):
			return fmt.Errorf("%w: the property %q contains byte 0x01 or 0x02", ErrInvalid, p.Name)
		}
	}
	return nil
}
