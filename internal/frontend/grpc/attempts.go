package grpc

import (
	"sync"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
)

// maxAttempts bounds the topics for which a client's last response is remembered. Most are forgotten at once, by the next receive.
const maxAttempts = 256

// attempts has a push consumer's last response for each topic. A response that has been written may still miss its deadline,
// and its leases would then be renewed for hours. The client shows that by repeating the attempt id in its next receive.
type attempts struct {
	mu   sync.Mutex
	last map[broker.GroupTopic]attempt
}

type attempt struct {
	id      string
	handles []broker.Handle
}

func (all *attempts) note(at broker.GroupTopic, a attempt) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.last == nil {
		all.last = map[broker.GroupTopic]attempt{}
	}
	for other := range all.last {
		if len(all.last) < maxAttempts {
			break
		}
		delete(all.last, other)
	}
	all.last[at] = a
}

// take forgets the attempt that it returns.
func (all *attempts) take(at broker.GroupTopic) attempt {
	all.mu.Lock()
	defer all.mu.Unlock()
	a := all.last[at]
	delete(all.last, at)
	return a
}

func isRepeatable(wanted *broker.ReceiveRequest) bool { return wanted.Renew && wanted.AttemptID != "" }

// noteAttempt comes before the response, so that no repeat can overtake it.
func (r *call) noteAttempt(wanted *broker.ReceiveRequest, given []broker.Delivery) {
	a := attempt{wanted.AttemptID, make([]broker.Handle, len(given))}
	for i, d := range given {
		a.handles[i] = d.Handle
	}
	r.client.attempts.note(broker.GroupTopic{Group: wanted.Group, Topic: wanted.Topic}, a)
}

// endLostLeases ends those of the response that a receive repeats. Their attempt stays counted, or a
// message that makes the client's library fail would come back for ever.
func (r *call) endLostLeases(wanted *broker.ReceiveRequest) {
	at := broker.GroupTopic{Group: wanted.Group, Topic: wanted.Topic}
	lost := r.client.attempts.take(at)
	if lost.id != wanted.AttemptID {
		return
	}
	// The broker itself gives an ordered group's messages to a repeat.
	if config, err := r.broker.Groups.Config(r.user, at.Group); err == nil && config.Orderly {
		return
	}
	ctx := r.timeout.begin()
	for _, h := range lost.handles {
		_, _, err := r.client.session.Consumer.ChangeInvisible(ctx, r.user, at, h, 0)
		if err != nil && errs.KindOf(err) != errs.StaleHandle {
			r.client.attempts.note(at, lost) // The receive will fail too, and be repeated.
			return
		}
	}
}
