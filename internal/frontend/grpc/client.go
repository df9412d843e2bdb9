package grpc

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/storage/record"
)

const (
	// maxLabelLength bounds a client's language and its version, which become labels of metrics.
	maxLabelLength = 32
	// maxKeptMemory is the most that a session keeps in buffers between calls.
	maxKeptMemory = 4 << 10
)

// A client is one producer or consumer of an application. It implements broker.Client.
type client struct {
	key     clientKey
	address netip.AddrPort
	library groups.Library
	// ctx ends when the client has left, or the broker stops.
	ctx    context.Context
	cancel context.CancelFunc
	isGone atomic.Bool
	calls  atomic.Int64
	// callsAtLastRound is for the goroutine that expires clients.
	callsAtLastRound int64
	// checks is the last of streams, or nil.
	checks   atomic.Pointer[checkQueue]
	attempts attempts

	// mu keeps the session to one goroutine at a time, and guards the rest.
	mu       sync.Mutex
	session  *broker.Session
	isClosed bool
	role     role
	// streams has the queue of each Telemetry stream, the newest last. A client opens one for each list of addresses that its routes have had.
	streams []*checkQueue
}

// A role is what a client has said that it does. A value is never changed.
type role struct {
	// topics are those that it publishes to. Each stands for a producer group of that name.
	topics   []string
	consumer groups.Declaration
}

func newClient(r *call, key clientKey) *client {
	c := &client{key: key, address: r.conn.Remote}
	c.library = groups.Library{Protocol: protocol, Language: languageOf(r), VersionName: label(r.rpc.Header(api.HeaderVersion))}
	c.ctx, c.cancel = context.WithCancel(r.ctx)
	c.session = r.broker.Connect(c)
	return c
}

// nodeLanguage is RocketMQ's name for the language of the Node client, which calls itself HTTP.
const nodeLanguage = "NODE_JS"

func languageOf(r *call) string {
	switch language := strings.ToUpper(r.rpc.Header(api.HeaderLanguage)); language {
	case "JAVA", "CPP", "DOTNET", "PYTHON", "GO", "RUST", "PHP", "RUBY", nodeLanguage:
		return language
	case "GOLANG":
		return "GO"
	case "DOT_NET":
		return "DOTNET"
	case "HTTP":
		return nodeLanguage
	}
	return "OTHER"
}

func label(text string) string { return escape.Line(validText(text[:min(len(text), maxLabelLength)])) }

func (c *client) Address() netip.AddrPort { return c.address }

func (c *client) Activity() int64 { return c.calls.Load() }

// GroupChanged has nothing to do, since the members of a group share all its queues.
func (*client) GroupChanged(string) {}

func (c *client) ResetOffsets(groups.Library, *broker.ResetRequest, []broker.QueueOffset) error {
	return errs.Unreachable.Errorf("the client at %s speaks gRPC, and keeps no offsets of its own", c.address)
}

func (c *client) CheckTransaction(half record.Record) bool {
	checks := c.checks.Load()
	return checks != nil && checks.add(half)
}

func (c *client) hasLeft() bool { return c.isGone.Load() }

// leave ends the client's long polls and its Telemetry stream. It does not block.
func (c *client) leave() {
	c.isGone.Store(true)
	c.cancel()
}

func (c *client) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isClosed {
		c.isClosed = true
		c.session.Close()
	}
}

var errLeft = errs.Stopping.Errorf("the client's session has ended: try again")

// changeRole renews the client's memberships, as those of the role that change returns.
func (c *client) changeRole(ctx context.Context, user *auth.Principal, change func(role) role) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.assume(ctx, user, change(c.role))
}

// assume needs the lock. The role stays as it was if the broker refuses the new one.
func (c *client) assume(ctx context.Context, user *auth.Principal, next role) error {
	if c.isClosed {
		return errLeft
	}
	beat := broker.Heartbeat{ClientID: c.key.id, Library: c.library}
	// Without its stream a producer cannot be asked about a transaction, and must not keep others from being asked.
	if c.checks.Load() != nil {
		beat.Producers = next.topics
	}
	if next.consumer.Group != "" {
		beat.Consumers = []groups.Declaration{next.consumer}
	}
	if err := c.session.Heartbeat(ctx, user, &beat); err != nil {
		return err
	}
	kept := map[string]bool{}
	for _, topic := range beat.Producers {
		kept[topic] = true
	}
	for _, topic := range c.role.topics {
		if !kept[topic] {
			c.session.Leave(topic, "")
		}
	}
	if c.role.consumer.Group != next.consumer.Group {
		c.session.Leave("", c.role.consumer.Group)
	}
	c.role = next
	return nil
}

// subscribe notes what a call receives. Settings are repeated only every five minutes, and not at all to a new leader by Python.
func (c *client) subscribe(ctx context.Context, user *auth.Principal, group string, isPush bool, s groups.Subscription) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.role.consumer.Group == group && slices.Contains(c.role.consumer.Subscriptions, s) {
		return
	}
	byTopic := map[string]groups.Subscription{}
	if c.role.consumer.Group == group {
		for _, old := range c.role.consumer.Subscriptions {
			byTopic[old.Topic] = old
		}
	}
	byTopic[s.Topic] = s
	// This is only for listings. The call itself reports what is wrong with it.
	_ = c.assume(ctx, user, role{c.role.topics, declare(group, isPush, slices.Collect(maps.Values(byTopic)))})
}

func declare(group string, isPush bool, subscriptions []groups.Subscription) groups.Declaration {
	mode := groups.Mode{Type: "CONSUME_ACTIVELY", Model: "CLUSTERING", FromWhere: "CONSUME_FROM_LAST_OFFSET"}
	if isPush {
		mode.Type = "CONSUME_PASSIVELY"
	}
	return groups.Declaration{Group: group, Mode: mode, Subscriptions: subscriptions, Pops: true}
}

// send submits messages. Of the result's slices it keeps only the first id, since the next send reuses them.
func (c *client) send(ctx context.Context, user *auth.Principal, request *broker.SendRequest) (sent broker.Sent, first broker.MessageID, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed {
		return sent, first, errLeft
	}
	// A half message carries the id of its client, which the session learns by a heartbeat.
	if topic := string(request.ProducerGroup); topic != "" && !slices.Contains(c.role.topics, topic) {
		if err := c.assume(ctx, user, role{c.role.withTopic(topic), c.role.consumer}); err != nil {
			return sent, first, err
		}
	}
	sent, err = c.session.Producer.Send(ctx, user, request)
	c.session.Producer.Flush()
	if err == nil {
		first, sent.IDs, sent.UniqueKey = sent.IDs[0], nil, nil
	}
	if len(request.ProducerGroup) > 0 && c.checks.Load() == nil {
		c.session.Leave(string(request.ProducerGroup), "")
	}
	if c.session.Memory() > maxKeptMemory {
		c.session.Shrink()
	}
	return sent, first, err
}

// maxLearntTopics bounds the topics that a role gains by sends. A client that cannot be asked holds no membership that would count them.
const maxLearntTopics = 64

// withTopic returns the role's topics and one more. Beyond the limit, that replaces the last.
func (r role) withTopic(topic string) []string {
	kept := len(r.topics)
	if kept >= maxLearntTopics {
		kept--
	}
	return append(slices.Clone(r.topics[:kept]), topic)
}

// attach makes checks the client's queue for them, until a newer stream begins.
func (c *client) attach(ctx context.Context, user *auth.Principal, checks *checkQueue) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.streams = append(c.streams, checks)
	c.checks.Store(checks)
	return c.assume(ctx, user, c.role)
}

// detach undoes attach.
func (c *client) detach(checks *checkQueue) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.streams = slices.DeleteFunc(c.streams, func(q *checkQueue) bool { return q == checks })
	if len(c.streams) > 0 {
		c.checks.Store(c.streams[len(c.streams)-1])
		return
	}
	c.checks.Store(nil)
	if !c.isClosed {
		for _, topic := range c.role.topics {
			c.session.Leave(topic, "")
		}
	}
}

// checkFilter lets a consumer with a filter that cannot be served fail at its start.
func (c *client) checkFilter(s *groups.Subscription) error { return c.session.Consumer.CheckFilter(s) }
