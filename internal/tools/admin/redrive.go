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

// DeadLetters calls use for each of a group's dead letters that has not been sent back.
func (c *Cluster) DeadLetters(ctx context.Context, group string, use func(Message) error) error {
	return c.eachDeadLetter(ctx, group, func(q Queue, r record.Record) error { return use(q.broker.describe(r)) })
}

// Redrive sends those dead letters to the group's retry topic, and calls use for each once that is done.
//
// The offset moves past a letter only when the broker has acknowledged its copy. So a failure loses none, and the
// next run repeats at most one. When ctx ends, the current letter is finished.
func (c *Cluster) Redrive(ctx context.Context, group string, use func(Message) error) error {
	var retryBrokers []*broker
	return c.eachDeadLetter(ctx, group, func(q Queue, r record.Record) (err error) {
		if retryBrokers == nil {
			if retryBrokers, err = c.brokersOf(ctx, record.RetryPrefix+group); err != nil {
				return fmt.Errorf("group %s has nowhere to take messages back; has a consumer of it ever started? (%w)", group, err)
			}
		}
		ctx := context.WithoutCancel(ctx)
		target := retryBrokers[max(slices.Index(retryBrokers, q.broker), 0)]
		storedIn, err := target.sendBack(ctx, group, r)
		if err == nil {
			err = q.broker.commit(ctx, redriveGroup, q.queue(), r.QueueOffset()+1)
		}
		switch {
		case err != nil:
			return fmt.Errorf("the dead letter at offset %d is still to be sent back: %w", r.QueueOffset(), err)
		case storedIn == q.Topic:
			return fmt.Errorf("broker %q put the dead letter at offset %d back at the end of %s, as it does while an orderly consumer "+
				"of the group holds a lock: stop the group's consumers, and try again", target.name, r.QueueOffset(), q.Topic)
		}
		return use(q.broker.describe(r))
	})
}

// eachDeadLetter goes only as far as each queue reached at the start, or letters that die again would keep it going.
func (c *Cluster) eachDeadLetter(ctx context.Context, group string, use func(Queue, record.Record) error) error {
	queues, err := c.Queues(ctx, record.DeadLetterPrefix+group)
	if client.HasCode(err, wire.NoTopic) {
		_, groups, err := c.groups(ctx, "")
		if err == nil && !slices.Contains(groups, group) {
			err = fmt.Errorf("group %s does not exist", group)
		}
		return err
	}
	for i := 0; err == nil && i < len(queues); i++ {
		err = readDeadLetters(ctx, queues[i], use)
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
func (b *broker) sendBack(ctx context.Context, group string, r record.Record) (storedIn string, err error) {
	response, err := b.do(ctx, with(client.Queue{Topic: record.RetryPrefix + group}.SendRequest(freshProperties(r.Properties()), r.Body()), client.Fields{
		"f": fmt.Sprint(r.SysFlag() & (record.FlagCompressed | record.FlagCodec | record.FlagMultipleTags)),
		"g": fmt.Sprint(r.BornTime()), "h": fmt.Sprint(r.Flag()),
	}))
	if err != nil {
		return "", err
	}
	_, logOffset, ok := parseOffsetID(string(response.Field("msgId")))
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
	"DELAY", "MAX_RECONSUME_TIMES", "PGROUP", "REAL_QID", "REAL_TOPIC", "RECONSUME_TIME", "TRAN_MSG", "TRANSACTION_CHECK_TIMES", "WAIT",
}

func freshProperties(old record.Properties) (fresh record.Properties) {
	for name, value := range old.All() {
		if name := string(name); !slices.Contains(spentProperties, name) && !strings.HasPrefix(name, "TIMER_") {
			fresh = record.AppendProperty(fresh, name, value)
		}
	}
	return fresh
}
