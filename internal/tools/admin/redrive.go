package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// redriveGroup's offset in a dead-letter queue says how far that has been sent back.
const redriveGroup = record.RedriveGroup

const (
	pullCount = 32
	// maxIdlePulls bounds the pulls in a row that may bring nothing and get no further.
	maxIdlePulls = 3
)

// A deadLetter is one in its queue.
type deadLetter struct {
	queue Queue
	record.Record
}

func (l deadLetter) uniqueKey() []byte { return l.Properties().Get(record.PropertyUniqueKey) }

func (l deadLetter) id() string {
	return string(record.AppendOffsetID(nil, l.StoreHost(), l.LogOffset()))
}

// pass moves the bookmark past the letter, and past those after it that the broker knows as sent back.
func (l deadLetter) pass(ctx context.Context) error {
	next := l.QueueOffset() + 1
	for l.queue.isRedriven(next) {
		next++
	}
	return l.queue.broker.commit(ctx, redriveGroup, l.queue.queue(), next)
}

// A redriver works on one group's dead letters.
type redriver struct {
	*Cluster
	group string
	// retryBrokers, or else retryErr, is set when it is first needed.
	retryBrokers []*broker
	retryErr     error
	// has says which retry topics a broker has, as far as it was asked.
	has map[QueueRef]bool
}

func (c *Cluster) redriver(group string) *redriver {
	return &redriver{Cluster: c, group: group, has: map[QueueRef]bool{}}
}

// DeadLetters calls use for each of a group's dead letters that has not been sent back.
func (c *Cluster) DeadLetters(ctx context.Context, group string, use func(Message) error) error {
	return c.redriver(group).each(ctx, func(l deadLetter, isSent bool) error {
		if isSent {
			return nil
		}
		return use(l.queue.broker.describe(l.Record))
	})
}

// Redrive sends those dead letters to the group's retry topic, and calls use for each once that is done.
//
// The offset moves past a letter only when the broker has acknowledged its copy. So a failure loses none, and the
// next run repeats at most one. When ctx ends, the current letter is finished.
func (c *Cluster) Redrive(ctx context.Context, group string, use func(Message) error) error {
	r := c.redriver(group)
	return r.each(ctx, func(l deadLetter, isSent bool) error {
		ctx := context.WithoutCancel(ctx)
		if isSent {
			c.warn(fmt.Sprintf("dead letter %s has been sent back by its key, so it is passed over", l.id()))
			return l.pass(ctx)
		}
		if err := r.send(ctx, l, true); err != nil {
			return err
		}
		return use(l.queue.broker.describe(l.Record))
	})
}

// target is the letter's own broker, if that has the group's retry topic.
func (r *redriver) target(ctx context.Context, l deadLetter) (*broker, error) {
	if r.retryBrokers == nil && r.retryErr == nil {
		r.retryBrokers, r.retryErr = r.brokersOf(ctx, record.RetryPrefix+r.group)
	}
	if r.retryErr != nil {
		return nil, fmt.Errorf("group %s has nowhere to take messages back; has a consumer of it ever started? (%w)", r.group, r.retryErr)
	}
	return r.retryBrokers[max(slices.Index(r.retryBrokers, l.queue.broker), 0)], nil
}

// send moves the bookmark past a letter that is the next one, and marks any other, and its copy.
func (r *redriver) send(ctx context.Context, l deadLetter, isNext bool) error {
	target, err := r.target(ctx, l)
	if err != nil {
		return err
	}
	properties := freshProperties(l.Properties())
	if !isNext {
		properties = record.AppendProperty(properties, propertyRedriven, l.id())
	}
	storedIn, err := target.sendBack(ctx, r.group, l.Record, properties)
	if err == nil && isNext {
		err = l.pass(ctx)
	} else if err == nil {
		r.mark(ctx, l)
	}
	switch {
	case err != nil:
		return fmt.Errorf("the dead letter at offset %d is still to be sent back: %w", l.QueueOffset(), err)
	case storedIn == l.queue.Topic:
		return fmt.Errorf("broker %q put the dead letter at offset %d back at the end of %s, as it does while an orderly consumer "+
			"of the group holds a lock: stop the group's consumers, and try again", target.name, l.QueueOffset(), storedIn)
	}
	return nil
}

// queues is nil for a group that has never had a dead letter.
func (r *redriver) queues(ctx context.Context) ([]Queue, error) {
	queues, err := r.Queues(ctx, record.DeadLetterPrefix+r.group)
	if !client.HasCode(err, wire.NoTopic) {
		return queues, err
	}
	_, groups, err := r.groups(ctx, "")
	if err == nil && !slices.Contains(groups, r.group) {
		err = fmt.Errorf("group %s does not exist", r.group)
	}
	return nil, err
}

// each goes only as far as each queue reached at the start, or letters that die again would keep it going.
// It also says whether a letter has been sent back out of turn.
func (r *redriver) each(ctx context.Context, use func(l deadLetter, isSent bool) error) error {
	queues, err := r.queues(ctx)
	for i := 0; err == nil && i < len(queues); i++ {
		err = readDeadLetters(ctx, queues[i], func(q Queue, found record.Record) error {
			isSent, err := r.isSent(ctx, deadLetter{q, found})
			if err != nil {
				return err
			}
			return use(deadLetter{q, found}, isSent)
		})
	}
	return err
}

// bookmark is the offset in a dead-letter queue below which nothing is left to send back.
func (q Queue) bookmark(ctx context.Context) (int64, error) {
	sentBack, err := q.broker.committed(ctx, redriveGroup, q.queue())
	if err != nil || sentBack == nil || *sentBack > q.End { // an offset beyond the end is from an earlier topic of that name
		return q.First, err
	}
	return max(q.First, *sentBack), nil
}

func readDeadLetters(ctx context.Context, q Queue, use func(Queue, record.Record) error) error {
	next, err := q.bookmark(ctx)
	if err != nil {
		return err
	}
	for idle := 0; next < q.End; {
		// Apache takes a group's offsets only once it has pulled, and after a reset only once it has pulled again.
		pulled, err := q.broker.pull(ctx, with(q.queue().PullRequest(next, pullCount, "", 0), client.Fields{"consumerGroup": redriveGroup}))
		if err != nil {
			return fmt.Errorf("reading %s as group %s: %w", q.Topic, redriveGroup, err)
		}
		for _, r := range pulled.Records {
			if r.QueueOffset() >= q.End || ctx.Err() != nil {
				return ctx.Err()
			}
			if err := use(q, r); err != nil {
				return err
			}
		}
		idle++
		if pulled.Next > next {
			idle = 0
		} else if idle == maxIdlePulls {
			return fmt.Errorf("broker %q gives nothing at offset %d of %s, which ends at %d", q.Broker, next, q.Topic, q.End)
		}
		next = pulled.Next
	}
	return nil
}

// sendBack returns the topic in which the broker stored the copy. Its response to the send does not tell.
func (b *broker) sendBack(ctx context.Context, group string, r record.Record, properties record.Properties) (storedIn string, err error) {
	response, err := b.do(ctx, with(client.Queue{Topic: record.RetryPrefix + group}.SendRequest(properties, r.Body()), client.Fields{
		"f": fmt.Sprint(r.SysFlag() & (record.FlagCompressed | record.FlagCodec | record.FlagMultipleTags)),
		"g": fmt.Sprint(r.BornTime()), "h": fmt.Sprint(r.Flag()),
	}))
	if err != nil {
		return "", err
	}
	_, logOffset, ok := record.ParseOffsetID(string(response.Field("msgId")))
	if !ok {
		return "", fmt.Errorf("broker %q acknowledged it with the malformed id %.60q", b.name, response.Field("msgId"))
	}
	stored, err := b.messageAt(ctx, logOffset)
	if err != nil {
		return "", err
	}
	return string(stored.Topic()), nil
}

// spentProperties belong to a message's earlier delivery. On a new send they would delay it, make a half message of
// it, count old failures against it, or have it acknowledged before it is durable.
var spentProperties = []string{
	"DELAY", "MAX_RECONSUME_TIMES", "PGROUP", "REAL_QID", "REAL_TOPIC", "RECONSUME_TIME", "TRAN_MSG", "TRANSACTION_CHECK_TIMES", "WAIT", propertyRedriven,
}

func freshProperties(old record.Properties) (fresh record.Properties) {
	for name, value := range old.All() {
		if name := string(name); !slices.Contains(spentProperties, name) && !strings.HasPrefix(name, "TIMER_") {
			fresh = record.AppendProperty(fresh, name, value)
		}
	}
	return fresh
}
