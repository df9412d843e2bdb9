// Package auth decides which requests pass: by RocketMQ's signatures, and by the
// users and rights of its plain_acl.yml.
package auth

import (
	"bytes"
	"net/netip"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// A right is a set of things that a user may do with a topic or a group.
type right uint8

const (
	pub right = 1 << iota
	sub
)

func (r right) String() string { return [...]string{"DENY", "PUB", "SUB", "PUB or SUB"}[r] }

// rules are one reading of the file. They never change.
type rules struct {
	trusted  addresses
	accounts map[string]*Principal
}

// claimedBy returns the account that a caller says it is, which is yet to be proved.
func (r *rules) claimedBy(client netip.Addr, accessKey []byte) *Principal {
	if r.trusted.has(client) {
		return trusted
	}
	if a := r.accounts[string(accessKey)]; a != nil {
		return a
	}
	return nobody
}

func (r *rules) admitsStrangers() bool {
	for _, a := range r.accounts {
		if a.unsigned.hasStrangers() {
			return true
		}
	}
	return r.trusted.hasStrangers()
}

type Principal struct {
	name   string
	secret []byte
	admin  bool
	// metrics lets it read /metrics, so that a scraper needs no admin's secret.
	metrics bool
	// unsigned are the addresses from which the access key alone will do.
	unsigned       addresses
	topics, groups rights
}

type rights struct {
	byName   map[string]right
	fallback right
}

func (r *rights) on(name []byte) right {
	if listed, ok := r.byName[string(name)]; ok {
		return listed
	}
	return r.fallback
}

// trusted stands for whoever calls from an address of the global white list.
var trusted = &Principal{name: "the white list", admin: true}

// isUnbound is true of an admin without lists. As in RocketMQ, one with a list is held to it, and to its defaults.
func (a *Principal) isUnbound() bool {
	return a.admin && len(a.topics.byName)+len(a.groups.byName) == 0
}

func (a *Principal) mayConsumeAs(group []byte) bool {
	return a.isUnbound() || a.groups.on(group)&sub != 0
}

// mayKnow reports whether the account may learn that a topic exists.
func (a *Principal) mayKnow(topic []byte) bool { return a.admin || a.may(pub|sub, topic) }

func (a *Principal) mayKnowEveryGroup() bool {
	for _, listed := range a.groups.byName {
		if listed&sub == 0 {
			return a.admin
		}
	}
	return a.admin || a.groups.fallback&sub != 0
}

// may reports whether the account has any of the wanted rights on a topic.
func (a *Principal) may(wanted right, topic []byte) bool {
	if group, ok := bytes.CutPrefix(topic, []byte(record.RetryPrefix)); ok || a.isUnbound() {
		return a.mayConsumeAs(group) // consumers both read and write their retries
	}
	if listed, ok := a.topics.byName[string(topic)]; ok {
		return listed&wanted != 0
	}
	// These hold what came from other topics, so a default right does not open them.
	if group, ok := bytes.CutPrefix(topic, []byte(record.DeadLetterPrefix)); ok && !a.mayConsumeAs(group) {
		return false
	}
	switch string(topic) {
	case topics.Trace:
		return wanted&pub != 0
	case topics.Undecided:
		return false
	}
	return a.topics.fallback&wanted != 0
}
