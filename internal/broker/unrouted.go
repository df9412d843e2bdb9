package broker

import (
	"context"

	"github.com/uringmq/uringmq/internal/broker/auth"
)

// Unrouted counts the messages of a topic that are in no queue of its route.
type Unrouted struct {
	Timers, Transactions int64
	// Stranded counts those in queues that a lowered count has taken out of it.
	Stranded int64
}

// Unrouted counts what Stats leaves out.
func (t Topics) Unrouted(ctx context.Context, user *auth.Principal, name string) (u Unrouted, err error) {
	_, err = t.Config(user, name)
	topic := t.topics.Find([]byte(name))
	if err != nil || topic == nil { // It may have only a route.
		return u, err
	}
	u.Timers, u.Transactions = topic.Pending()
	queues := topic.Queues()
	for _, q := range queues[min(max(topic.ReadQueues, topic.WriteQueues), len(queues)):] {
		oldest, end, err := q.Bounds(ctx)
		if err != nil {
			return u, err
		}
		u.Stranded += end - oldest
	}
	return u, nil
}
