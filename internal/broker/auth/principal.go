package auth

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/netip"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// A Principal is a user, as one reading of the ACL's file describes it. It never changes.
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

var (
	// Root may do everything. It is whoever calls from an address of the global white list, and everybody if there is no ACL.
	Root = &Principal{name: "the white list", admin: true}
	// nobody stands for an unknown key. Its secret is tried, so that rejecting the key takes as long as rejecting a known one.
	nobody = &Principal{secret: []byte(rand.Text())}
)

// Name is the user's access key.
func (p *Principal) Name() string { return p.name }

// Secret is what the user must prove that it knows.
func (p *Principal) Secret() []byte { return p.secret }

// Exists is false of the user that Lookup returns for an unknown key.
func (p *Principal) Exists() bool { return p != nobody }

// IsTrustedFrom reports whether the user needs no secret at an address.
func (p *Principal) IsTrustedFrom(client netip.Addr) bool { return p == Root || p.unsigned.has(client) }

// An Action is something that a user may be allowed to do.
type Action uint8

const (
	// Publish, Subscribe and Describe apply to a topic. Either of the first two rights allows the third.
	Publish   = Action(pub)
	Subscribe = Action(sub)
	Describe  = Action(pub | sub)
)

const (
	// UseGroup applies to a consumer group. The actions after it take no resource.
	UseGroup Action = Describe + 1 + iota
	// ListGroups is for a response that can name any group.
	ListGroups
	// ReadMetrics is for a page that names every topic and group.
	ReadMetrics
	Administer
	// AccessAnyTopic is for a request that reads or writes the messages of whichever topic it meets.
	AccessAnyTopic
)

// Allow returns an error that names the missing right, unless the user may do the action to the named resource.
func (p *Principal) Allow(action Action, resource []byte) error {
	if p.isUnrestricted() {
		return nil
	}
	if group, isRetry := bytes.CutPrefix(resource, []byte(record.RetryPrefix)); isRetry && action <= Describe {
		group, _, _ = bytes.Cut(group, []byte("+")) // That of POP names a topic too.
		action, resource = UseGroup, group          // Consumers both read and write their retries.
	}
	switch {
	case action <= Describe && !p.hasTopicRight(right(action), resource):
		return p.lacks(fmt.Sprintf("%v on topic %.255q", right(action), string(resource)))
	case action == UseGroup && p.groups.on(resource)&sub == 0:
		return p.lacks(fmt.Sprintf("SUB on group %.255q", string(resource)))
	case action == ListGroups && !p.admin && !p.groups.includeAll(sub):
		return p.lacks("admin, or SUB on every group")
	case action == ReadMetrics && !p.admin && !p.metrics:
		return p.lacks("metrics or admin")
	case action == Administer && !p.admin:
		return p.lacks("admin")
	case action == AccessAnyTopic:
		return p.lacks("admin, with no list of topics or groups")
	}
	return nil
}

// AllowAt is Allow for the topic of a message that a request names by its log offset. The error does not give the topic away.
func (p *Principal) AllowAt(action Action, topic []byte, logOffset int64) error {
	if p.Allow(action, topic) != nil {
		return p.lacks(fmt.Sprintf("%v on the topic of the message at log offset %d", right(action), logOffset))
	}
	return nil
}

// MayList reports whether the user may learn that a topic exists.
func (p *Principal) MayList(topic string) bool {
	return p.admin || p.Allow(Describe, []byte(topic)) == nil
}

// isUnrestricted is true of an admin without lists. As in RocketMQ, one with a list is held to it, and to its defaults.
func (p *Principal) isUnrestricted() bool {
	return p.admin && len(p.topics.byName)+len(p.groups.byName) == 0
}

// hasTopicRight reports whether the user has any of the wanted rights.
func (p *Principal) hasTopicRight(wanted right, topic []byte) bool {
	if listed, ok := p.topics.byName[string(topic)]; ok {
		return listed&wanted != 0
	}
	// The broker's own topics hold what came from other topics, so a default right does not open them.
	if group, ok := bytes.CutPrefix(topic, []byte(record.DeadLetterPrefix)); ok && p.groups.on(group)&sub == 0 {
		return false
	}
	switch string(topic) {
	case topics.Trace:
		return wanted&pub != 0
	case topics.Undecided:
		return false
	}
	return p.topics.fallback&wanted != 0
}

func (p *Principal) lacks(what string) error {
	return errs.Unauthorized.Errorf("user %q needs %s", p.name, what)
}
