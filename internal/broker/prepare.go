package broker

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxSharedBytes bounds the copies of a batch's own properties, which a small request could multiply.
const maxSharedBytes = 2 << 20

// prepare reads what the messages' properties ask for, and gives the messages the flags and properties with which they are stored.
// It appends those to the producer's buffer.
func (p *Producer) prepare(s *send) error {
	first := &s.Messages[0]
	s.isPrepared = first.SysFlag&record.FlagTransaction == record.FlagPrepared
	properties := first.Properties
	if s.isBatch() {
		properties = s.BatchProperties
	}
	seen := inspect(properties, p.config.Cluster)
	s.kind, s.uniqueKey = seen.kind, seen.uniqueKey
	s.note(&seen)
	switch {
	case s.cancels:
		return nil
	case s.isBatch():
		return p.prepareBatch(s)
	}
	return p.prepareOne(s, first, &seen)
}

func (p *Producer) prepareOne(s *send, m *record.Message, seen *inspected) error {
	start := len(p.properties)
	properties := p.properties[start:]
	if seen.hasLeftovers {
		properties = p.appendFresh(properties, m.Properties, s, seen)
	} else {
		properties = append(properties, m.Properties...)
	}
	properties = appendProperties(properties, p.ownProperties)
	if len(seen.uniqueKey) == 0 {
		counter := p.uniqueKey[8:]
		binary.BigEndian.PutUint64(counter, binary.BigEndian.Uint64(counter)+1)
		var spelled [32]byte
		properties = record.AppendProperty(properties, record.PropertyUniqueKey, record.AppendUpperHex(spelled[:0], p.uniqueKey[:]))
		s.uniqueKey = properties[len(properties)-1-len(spelled) : len(properties)-1]
	}
	p.properties = append(p.properties, properties...) // Usually they are in place already.
	m.Properties = p.properties[start:]
	m.SysFlag &= store.SentFlags
	if s.toGroupTopic {
		return nil // submitCopy makes it fit.
	}
	return m.Check()
}

func (p *Producer) prepareBatch(s *send) error {
	first := len(p.properties)
	p.properties = s.BatchProperties.AppendExcept(p.properties, staysWithBatch)
	shared := slices.Clip(p.properties[first:])
	if len(shared)*len(s.Messages) > maxSharedBytes {
		return errs.InvalidMessage.Errorf("the batch's own properties have %d bytes, and a copy for each message takes more than the limit of %d", len(shared), maxSharedBytes)
	}
	for i := range s.Messages {
		m := &s.Messages[i]
		seen := inspect(m.Properties, p.config.Cluster)
		s.note(&seen)
		if s.cancels {
			return nil
		}
		if seen.hasLeftovers || len(shared) > 0 || p.config.Trace {
			start := len(p.properties)
			// The last of a name wins, as a send hook's property does in a single send.
			fresh := appendProperties(p.appendFresh(p.properties[start:], m.Properties, s, &seen), shared)
			// The broker's own properties are no reason to reject a whole batch.
			if whole := appendProperties(fresh, p.ownProperties); len(whole) <= record.MaxPropertiesSize {
				fresh = whole
			}
			p.properties = append(p.properties, fresh...)
			m.Properties = slices.Clip(p.properties[start:])
		}
		m.SysFlag &= store.SentFlags
		if err := m.Check(); err != nil {
			return err
		}
	}
	return nil
}

// note takes in what the properties of the request, or of a message in its batch, ask for.
func (s *send) note(seen *inspected) {
	s.cancels = seen.cancelsTimer && !s.toGroupTopic
	s.isHalf, s.delayed, s.ordered = s.isHalf || s.asksForTransaction(seen), s.delayed || seen.delayed, s.ordered || seen.ordered
}

// asksForTransaction tells a new transaction from the traces that an earlier one has left. Clients set the
// prepared flag for either, but only for a new one do they name their own group in the properties.
func (s *send) asksForTransaction(seen *inspected) bool {
	if seen.forwarded {
		return s.isPrepared && len(seen.producerGroup) > 0 && bytes.Equal(seen.producerGroup, s.ProducerGroup)
	}
	return s.isPrepared || seen.isTransaction && !s.toGroupTopic
}

// appendFresh appends properties without what an earlier delivery has left in them.
func (p *Producer) appendFresh(dst, properties record.Properties, s *send, seen *inspected) record.Properties {
	dst = properties.AppendExcept(dst, func(name []byte) bool {
		switch string(name) {
		case record.PropertyRetryTopic, record.PropertyOriginID:
			return !record.IsGroupTopic(s.Topic)
		case record.PropertyTransaction:
			return seen.forwarded && !s.isHalf && !s.toGroupTopic
		case record.PropertyProducerGroup, record.PropertyImmunity:
			return seen.forwarded && !s.isHalf
		}
		return isLeftover(name)
	})
	if seen.forwarded && p.dedup != nil && !s.toGroupTopic {
		var digits [20]byte
		forwards, _ := strconv.ParseUint(string(properties.Get(propertyForwards)), 10, 63) // Anything else counts as none.
		dst = record.AppendProperty(dst, propertyForwards, strconv.AppendUint(digits[:0], forwards+1, 10))
	}
	return dst
}
