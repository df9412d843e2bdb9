// Package record is RocketMQ's message record, which the store keeps and
// clients read as the same bytes. docs/formats.md draws it.
package record

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"net/netip"
	"slices"
)

// The limits of a record.
const (
	// MaxBodySize leaves room for the rest of a record within one write to the log, which has up to 8 MiB.
	MaxBodySize = 7 << 20
	// DefaultMaxBodySize is RocketMQ's limit, in brokers and in clients, unless they are given another.
	DefaultMaxBodySize = 4 << 20
	MaxPropertiesSize  = math.MaxInt16
	// MaxShortTopic is the longest name whose length has one byte. Only a group's topics have longer ones.
	MaxShortTopic = math.MaxInt8
	// MinSize is the size of a record with IPv4 hosts and nothing in it.
	MinSize = 91
)

// Bits of a record's system flags.
const (
	FlagCompressed   = 0x1
	FlagMultipleTags = 0x2
	FlagTransaction  = 0xC
	FlagPrepared     = 0x4
	FlagCommitted    = 0x8
	FlagRolledBack   = 0xC
	FlagCodec        = 0x700

	flagBornIPv6  = 0x10
	flagStoreIPv6 = 0x20
)

const (
	magicShortTopic = 0xDAA320A7
	magicLongTopic  = 0xDAA320AB

	atMagic       = 4
	atQueueID     = 12
	atFlag        = 16
	atQueueOffset = 20
	atLogOffset   = 28
	atSysFlag     = 36
	atBornTime    = 40
	atBornHost    = 48
)

var be = binary.BigEndian

// A Message is the part of a record that the producer supplies.
type Message struct {
	Body       []byte
	Properties Properties
	Flag       int32
	SysFlag    int32
	BornTime   int64 // 0 stands for the store time
	Reconsumed int32
	isCopy     bool
	BornHost   netip.AddrPort
	StoreHost  netip.AddrPort
	// Settles is the handle of the timer or the half message that this one was, or 0.
	Settles int64
}

// A Position is the part of a record that the store assigns.
type Position struct {
	Topic       string
	QueueID     int32
	QueueOffset int64
	LogOffset   int64
	StoreTime   int64
}

// ErrTooLarge means that a message, or an append, is over its limit.
var ErrTooLarge = errors.New("too large")

// Check reports a message that is over a record's limits.
func (m *Message) Check() error {
	if len(m.Body) > MaxBodySize {
		return fmt.Errorf("%w: the body has %d bytes, more than the limit of %d", ErrTooLarge, len(m.Body), MaxBodySize)
	}
	if len(m.Properties) > MaxPropertiesSize && !m.fitsAsCopy() {
		return fmt.Errorf("%w: the properties have %d bytes, more than the limit of %d", ErrTooLarge, len(m.Properties), MaxPropertiesSize)
	}
	return nil
}

// Size is the length of the message's record in the named topic.
func (m *Message) Size(topic string) int {
	size := MinSize + len(m.Body) + len(topic) + len(m.Properties)
	if isIPv6(m.BornHost) {
		size += 12
	}
	if isIPv6(m.StoreHost) {
		size += 12
	}
	if len(topic) > MaxShortTopic {
		size++
	}
	return size
}

// Encode writes the record into dst, whose length must be Size.
func (m *Message) Encode(dst []byte, p *Position) {
	magic, sysFlag := uint32(magicShortTopic), m.SysFlag&^(flagBornIPv6|flagStoreIPv6)
	if len(p.Topic) > MaxShortTopic {
		magic = magicLongTopic
	}
	if isIPv6(m.BornHost) {
		sysFlag |= flagBornIPv6
	}
	if isIPv6(m.StoreHost) {
		sysFlag |= flagStoreIPv6
	}
	b := be.AppendUint32(dst[:0], uint32(len(dst)))
	b = be.AppendUint32(b, magic)
	b = be.AppendUint32(b, crc32.ChecksumIEEE(m.Body)&math.MaxInt32)
	b = be.AppendUint32(b, uint32(p.QueueID))
	b = be.AppendUint32(b, uint32(m.Flag))
	b = be.AppendUint64(b, uint64(p.QueueOffset))
	b = be.AppendUint64(b, uint64(p.LogOffset))
	b = be.AppendUint32(b, uint32(sysFlag))
	b = appendHost(be.AppendUint64(b, uint64(cmp.Or(m.BornTime, p.StoreTime))), m.BornHost)
	b = appendHost(be.AppendUint64(b, uint64(p.StoreTime)), m.StoreHost)
	b = be.AppendUint32(b, uint32(m.Reconsumed))
	b = be.AppendUint64(b, uint64(m.Settles))
	b = append(be.AppendUint32(b, uint32(len(m.Body))), m.Body...)
	if magic == magicLongTopic {
		b = append(b, byte(len(p.Topic)>>8))
	}
	b = append(append(b, byte(len(p.Topic))), p.Topic...)
	copy(dst[len(be.AppendUint16(b, uint16(len(m.Properties)))):], m.Properties)
}

func isIPv6(host netip.AddrPort) bool { return host.Addr().Is6() && !host.Addr().Is4In6() }

func appendHost(b []byte, host netip.AddrPort) []byte {
	if host.Addr().Is4() {
		return be.AppendUint64(b, packIPv4(host))
	}
	address := host.Addr().As16()
	if isIPv6(host) {
		b = append(b, address[:12]...)
	}
	return be.AppendUint32(append(b, address[12:]...), uint32(host.Port()))
}

// packIPv4 returns an IPv4 host as a record has it.
func packIPv4(host netip.AddrPort) uint64 {
	address := host.Addr().As4()
	return uint64(be.Uint32(address[:]))<<32 | uint64(host.Port())
}

// A Record is a view of an encoded record. Its methods trust the lengths in
// it, so bytes from elsewhere go through Parse first.
type Record []byte

// ErrMalformed means that bytes are not a record.
var ErrMalformed = errors.New("malformed message record")

// Parse splits the first record off b.
func Parse(b []byte) (r Record, rest []byte, err error) {
	if len(b) < MinSize {
		return nil, nil, ErrMalformed
	}
	size, magic := int(be.Uint32(b)), be.Uint32(b[atMagic:])
	if size < MinSize || size > len(b) || magic != magicShortTopic && magic != magicLongTopic {
		return nil, nil, ErrMalformed
	}
	r = Record(b[:size:size])
	// Each length is read only once the bytes that hold it are known to be there.
	if r.bodyAt() > size || r.topicAt() > size || r.propertiesAt() > size ||
		r.propertiesAt()+int(be.Uint16(r[r.propertiesAt()-2:])) != size {
		return nil, nil, ErrMalformed
	}
	return r, b[size:], nil
}

// ParseAll splits b into records.
func ParseAll(b []byte) (records []Record, err error) {
	for len(b) > 0 {
		var r Record
		if r, b, err = Parse(b); err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, nil
}

func (r Record) hostSize(ipv6Flag int32) int {
	if r.SysFlag()&ipv6Flag != 0 {
		return 20
	}
	return 8
}

func (r Record) topicLengthSize() int {
	if be.Uint32(r[atMagic:]) == magicLongTopic {
		return 2
	}
	return 1
}

func (r Record) storeTimeAt() int  { return atBornHost + r.hostSize(flagBornIPv6) }
func (r Record) reconsumedAt() int { return r.storeTimeAt() + 8 + r.hostSize(flagStoreIPv6) }
func (r Record) bodyAt() int       { return r.reconsumedAt() + 16 }

func (r Record) topicAt() int {
	at := r.bodyAt()
	return at + int(be.Uint32(r[at-4:])) + r.topicLengthSize()
}

func (r Record) propertiesAt() int {
	at := r.topicAt()
	length := int(r[at-1])
	if r.topicLengthSize() == 2 {
		length = int(be.Uint16(r[at-2:]))
	}
	return at + length + 2
}

func (r Record) host(at int, ipv6Flag int32) netip.AddrPort {
	end := at + r.hostSize(ipv6Flag) - 4
	address, _ := netip.AddrFromSlice(r[at:end])
	return netip.AddrPortFrom(address, uint16(be.Uint32(r[end:])))
}

// Size is the length that the record states.
func (r Record) Size() int { return int(be.Uint32(r)) }

// QueueID is the number of the record's queue in its topic.
func (r Record) QueueID() int32 { return int32(be.Uint32(r[atQueueID:])) }

// Flag is the application's own number.
func (r Record) Flag() int32 { return int32(be.Uint32(r[atFlag:])) }

// QueueOffset is the record's position in its queue.
func (r Record) QueueOffset() int64 { return int64(be.Uint64(r[atQueueOffset:])) }

// LogOffset is where the record starts in the log.
func (r Record) LogOffset() int64 { return int64(be.Uint64(r[atLogOffset:])) }

// SysFlag holds the Flag bits.
func (r Record) SysFlag() int32 { return int32(be.Uint32(r[atSysFlag:])) }

// BornTime is the producer's clock, in Unix milliseconds.
func (r Record) BornTime() int64 { return int64(be.Uint64(r[atBornTime:])) }

// BornHost is the producer's address.
func (r Record) BornHost() netip.AddrPort { return r.host(atBornHost, flagBornIPv6) }

// StoreTime is the store's clock, in Unix milliseconds.
func (r Record) StoreTime() int64 { return int64(be.Uint64(r[r.storeTimeAt():])) }

// StoreHost is the broker's address.
func (r Record) StoreHost() netip.AddrPort { return r.host(r.storeTimeAt()+8, flagStoreIPv6) }

// Reconsumed counts earlier failed deliveries.
func (r Record) Reconsumed() int32 { return int32(be.Uint32(r[r.reconsumedAt():])) }

// SetReconsumed is for a copy of a record, and never for a view of the store.
func (r Record) SetReconsumed(count int32) { be.PutUint32(r[r.reconsumedAt():], uint32(count)) }

// Settles returns the handle of the timer or the half message that this message was, or 0.
func (r Record) Settles() int64 { return int64(be.Uint64(r[r.reconsumedAt()+4:])) }

// Message returns the part that the producer supplied. Its body and properties are views of the record.
func (r Record) Message() Message {
	return Message{
		Body: r.Body(), Properties: slices.Clip(r.Properties()), Flag: r.Flag(), SysFlag: r.SysFlag(),
		BornTime: r.BornTime(), Reconsumed: r.Reconsumed(), BornHost: r.BornHost(), StoreHost: r.StoreHost(),
	}
}

// Body is the body as the producer sent it, compressed or not.
func (r Record) Body() []byte {
	end := r.topicAt() - r.topicLengthSize()
	return r[r.bodyAt():end:end]
}

// Topic is the topic's name.
func (r Record) Topic() []byte { return r[r.topicAt() : r.propertiesAt()-2] }

// Properties are the record's named values.
func (r Record) Properties() Properties { return Properties(r[r.propertiesAt():]) }
