package broker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	// slotMillis is how far a due time may be off and still name a timer. Apache's broker rounds to slots of this width.
	slotMillis = 1000
	// resendMillis is the longest that a producer is taken to go on repeating one send.
	resendMillis = 5 * 60 * 1000
)

// A RecallHandle names a timer. Its text is that of Apache's broker, whose proxy reads the broker's name from it.
type RecallHandle struct {
	Topic, Broker string
	// Due is in Unix milliseconds.
	Due       int64
	UniqueKey string
}

func (h RecallHandle) String() string {
	return base64.URLEncoding.EncodeToString(fmt.Appendf(nil, "v1 %s %s %d %s", h.Topic, h.Broker, h.Due, h.UniqueKey))
}

// ParseRecallHandle fails with errs.Invalid.
func ParseRecallHandle(text string) (RecallHandle, error) {
	decoded, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	if words := strings.SplitN(string(decoded), " ", 5); err == nil && len(words) == 5 && words[0] == "v1" && words[4] != "" {
		if due, err := strconv.ParseInt(words[3], 10, 64); err == nil && due > 0 {
			return RecallHandle{words[1], words[2], due, words[4]}, nil
		}
	}
	return RecallHandle{}, errs.Invalid.Errorf("the recall handle %.64q is not one that a send has returned", text)
}

// Recall takes back the timer whose send returned the handle, and returns its unique key. Once the receipt is complete,
// it is never delivered. A repeat succeeds. A handle that is malformed, or is for another topic or broker, gets errs.Invalid.
// One that comes too late, or names no timer, gets errs.MessageNotFound. It reads the log, so it may wait for the disk.
func (m Messages) Recall(ctx context.Context, user *auth.Principal, topic, handle string) (messageID string, _ Receipt, _ error) {
	t, err := m.findTopic(user, auth.Publish, []byte(topic))
	if err != nil {
		return "", Receipt{}, err
	}
	h, err := ParseRecallHandle(handle)
	switch {
	case err != nil:
		return "", Receipt{}, err
	case h.Topic != topic:
		return "", Receipt{}, errs.Invalid.Errorf("the recall handle is for topic %.255q, not %s", h.Topic, topic)
	case h.Broker != m.config.Name:
		return "", Receipt{}, errs.Invalid.Errorf("the recall handle is for broker %.255q, not %s", h.Broker, m.config.Name)
	}
	_, receipt, err := m.recall(ctx, t, []byte(h.UniqueKey), h.Due)
	return h.UniqueKey, receipt, err
}

// recall returns the last of the timers that it has recalled.
func (s *state) recall(ctx context.Context, t *topics.Topic, uniqueKey []byte, due int64) (last store.Timer, _ Receipt, _ error) {
	switch {
	case s.config.isSlave():
		return last, Receipt{}, errs.ErrIsSlave
	case record.IsGroupTopic([]byte(t.Name())):
		return last, Receipt{}, errs.Invalid.Errorf("topic %s holds a group's retries or dead letters, which cannot be recalled", t.Name())
	}
	if err := cmp.Or(s.config.checkReplicas(), s.admitRecall()); err != nil {
		return last, Receipt{}, err
	}
	receipt, err := s.store.Timers().Recall(ctx, t.Topic, uniqueKey, func(all []store.Timer) ([]store.Timer, error) {
		meant := timersMeant(all, due)
		if len(meant) == 0 {
			return nil, errs.MessageNotFound.Errorf("topic %s has no timer with the id %.64q that is due at %s", t.Name(), uniqueKey, spellMillis(due))
		}
		for _, timer := range meant {
			if timer.State != store.TimerPending && timer.State != store.TimerRecalled {
				return nil, errs.MessageNotFound.Errorf("it is too late to recall message %.64q, which came due at %s", uniqueKey, spellMillis(timer.Due))
			}
		}
		last = meant[len(meant)-1]
		return meant, nil
	})
	return last, Receipt{receipt, true}, err
}

func spellMillis(unixMillis int64) string {
	return time.UnixMilli(unixMillis).UTC().Format("2006-01-02T15:04:05.000Z")
}

// timersMeant picks, from the timers with one key, those whose due time is nearest, and those that earlier tries of
// the same send have stored. The key alone is not enough: a message that is sent again, or sent on, keeps its key.
func timersMeant(all []store.Timer, due int64) []store.Timer {
	distance := func(t store.Timer) int64 { return max(t.Due-due, due-t.Due) }
	nearest, named := int64(slotMillis), -1
	for i, t := range all {
		if distance(t) <= nearest {
			nearest, named = distance(t), i
		}
	}
	if named < 0 {
		return nil
	}
	last := all[named]
	return slices.DeleteFunc(all[:named+1], func(t store.Timer) bool {
		if t.State == store.TimerDelivered && t.DeliveredAt < last.Handle { // A consumer may have sent it on.
			return true
		}
		isEarlierTry := t.Due <= last.Due && last.Due-t.Due <= resendMillis && t.MayEqual(&last)
		return t.Due != last.Due && !isEarlierTry
	})
}

// cancel serves a send with TIMER_DEL_UNIQKEY, which stores no message. Its own time of delivery is that of the timer to recall.
func (p *Producer) cancel(ctx context.Context, s *send) (Sent, error) {
	if s.isBatch() || s.isHalf {
		return Sent{}, errs.InvalidMessage.Errorf("a batch or a transaction cannot cancel a timer, as the property %s asks", record.PropertyCancelTimer)
	}
	m := &s.Messages[0]
	due, err := p.config.DelayLevels.Due(m.Properties, p.store.Now(), p.config.TimerMaxDelay)
	if err != nil {
		return Sent{}, err
	}
	if due == 0 { // The time has passed, but this may be a repeat.
		due, _ = strconv.ParseInt(string(m.Properties.Get(record.PropertyDeliverTime)), 10, 64)
	}
	// Apache's newer brokers want the topic in front of the key.
	uniqueKey := bytes.TrimPrefix(m.Properties.Get(record.PropertyCancelTimer), []byte(string(s.Topic)+"+"))
	switch {
	case due <= 0 || len(uniqueKey) == 0:
		return Sent{}, errs.InvalidMessage.Errorf("the broker cannot cancel a timer without its id in %s and its time in %s", record.PropertyCancelTimer, record.PropertyDeliverTime)
	case s.topic == nil:
		return Sent{}, errs.TopicNotFound.Errorf("topic %.255q does not exist", string(s.Topic))
	}
	timer, receipt, err := p.recall(ctx, s.topic, uniqueKey, due)
	if err != nil {
		return Sent{}, err
	}
	p.ids = append(p.ids[:0], MessageID{m.StoreHost, timer.Handle})
	return Sent{Receipt: receipt, QueueID: timer.QueueID, IDs: p.ids, UniqueKey: s.uniqueKey}, nil
}
