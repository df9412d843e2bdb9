package record

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"net/netip"
	"strings"
)

// The prefixes of the topics that belong to a consumer group.
const (
	RetryPrefix      = "%RETRY%"
	DeadLetterPrefix = "%DLQ%"
)

// RedriveGroup is the group under which `uringmq redrive` stores how far it has sent back dead letters,
// or transactions that were given up. Its offset is only a bookmark, so the group never counts as lagging.
const RedriveGroup = "uringmq-redrive"

// MaxNameLength bounds the name of a group, and of a group's topics.
const MaxNameLength = 255

// IsGroupTopic reports whether a topic is a group's retry topic or its dead-letter queue.
func IsGroupTopic[T string | []byte](name T) bool {
	return len(name) >= len(RetryPrefix) && string(name[:len(RetryPrefix)]) == RetryPrefix ||
		len(name) >= len(DeadLetterPrefix) && string(name[:len(DeadLetterPrefix)]) == DeadLetterPrefix
}

// PopRetryTopic names the topic from which a group that consumes by POP gets its redriven messages of another topic.
func PopRetryTopic(group, topic string) string { return RetryPrefix + group + "+" + topic }

// SplitRetryTopic returns the group whose retry topic has the name and, if that is a PopRetryTopic, the topic that it is for.
func SplitRetryTopic(name string) (group, topic string, ok bool) {
	rest, ok := strings.CutPrefix(name, RetryPrefix)
	if !ok {
		return "", "", false
	}
	group, topic, _ = strings.Cut(rest, "+")
	return group, topic, true
}

// IsPopRetryTopic reports whether the name is one that PopRetryTopic returns.
func IsPopRetryTopic(name string) bool {
	_, topic, _ := SplitRetryTopic(name)
	return topic != ""
}

// CheckTopic applies RocketMQ's rules for a topic's name, which also make it
// safe as a directory's name.
func CheckTopic(name string) error {
	if group, topic, _ := SplitRetryTopic(name); topic != "" {
		return cmp.Or(CheckGroup(group), checkName("topic", topic, MaxNameLength-len(PopRetryTopic(group, ""))))
	}
	if IsGroupTopic(name) {
		return checkName("topic", name, MaxNameLength)
	}
	return checkName("topic", name, MaxShortTopic)
}

// CheckGroup applies RocketMQ's rules for a group's name.
func CheckGroup(name string) error { return checkName("group", name, MaxNameLength) }

func checkName(kind, name string, limit int) error {
	if name == "" {
		return fmt.Errorf("the %s name is empty", kind)
	}
	if len(name) > limit {
		return fmt.Errorf("the %s name has %d bytes, more than the limit of %d", kind, len(name), limit)
	}
	for _, r := range name {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		if !alphanumeric && !strings.ContainsRune("%|_-", r) {
			return fmt.Errorf("the %s name %q has the illegal character %q: use letters, digits, %%, |, _ and -", kind, name, r)
		}
	}
	return nil
}

// AppendOffsetID appends the id by which clients name the record at logOffset.
func AppendOffsetID(dst []byte, storeHost netip.AddrPort, logOffset int64) []byte {
	if storeHost.Addr().Is4() {
		host := packIPv4(storeHost)
		dst = be.AppendUint64(be.AppendUint64(dst, upperHex(uint32(host>>32))), upperHex(uint32(host)))
		return be.AppendUint64(be.AppendUint64(dst, upperHex(uint32(logOffset>>32))), upperHex(uint32(logOffset)))
	}
	var raw [28]byte
	return AppendUpperHex(dst, be.AppendUint64(appendHost(raw[:0], storeHost), uint64(logOffset)))
}

// ParseOffsetID undoes AppendOffsetID. A client's unique key can pass for an offset id.
func ParseOffsetID(id string) (storeHost netip.AddrPort, logOffset int64, ok bool) {
	raw, err := hex.DecodeString(id)
	if err != nil || len(raw) != 16 && len(raw) != 28 {
		return storeHost, 0, false
	}
	address, _ := netip.AddrFromSlice(raw[:len(raw)-12]) // it has 4 or 16 bytes
	port, logOffset := be.Uint32(raw[len(raw)-12:]), int64(be.Uint64(raw[len(raw)-8:]))
	return netip.AddrPortFrom(address, uint16(port)), logOffset, logOffset >= 0 && port <= math.MaxUint16
}

// AppendUpperHex appends raw in the spelling of message ids.
func AppendUpperHex(dst, raw []byte) []byte {
	const digits = "0123456789ABCDEF"
	for _, b := range raw {
		dst = append(dst, digits[b>>4], digits[b&15])
	}
	return dst
}

// upperHex spells all eight digits of n at once, since each send's response has 32 or more.
func upperHex(n uint32) uint64 {
	const ones = 0x0101010101010101
	x := uint64(n)
	x = (x<<16 | x) & 0x0000FFFF0000FFFF
	x = (x<<8 | x) & 0x00FF00FF00FF00FF
	x = (x<<4 | x) & (0x0F * ones)
	isLetter := (x + 6*ones) >> 4 & ones
	return x + '0'*ones + ('A'-'9'-1)*isLetter
}
