package broker

import (
	"cmp"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/timers"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// sendWithCare is the rest of a send that may not go straight to its queue: a
// timer, a half message, a consumer's own retry, or a duplicate.
func (s *session) sendWithCare(request *wire.Command, r *sendRequest, q *store.Queue) (err error) {
	drafts, now := s.scratch.drafts, s.store.Now()
	group, isRetry := strings.CutPrefix(q.Topic().Name(), record.RetryPrefix)
	var due, checkAt int64
	if r.delayed || r.isHalf {
		if due, checkAt, err = s.holdOf(r, now); err != nil {
			return err
		}
	}
	if isRetry {
		if r.isBatch {
			return wire.Errorf(wire.IllegalMessage, "a retry topic takes no batch")
		}
		if err := cmp.Or(s.admitGroup(group), s.admitGroupTopics(group)); err != nil {
			return err
		}
		if dead, err := s.deadLetterQueueIfSpent(request, group, &drafts[0]); err != nil {
			return err
		} else if dead != nil {
			q, due = dead, 0
		}
	}
	submit := func() (store.Receipt, error) {
		switch {
		case checkAt > 0:
			if err := s.admitHalf(); err != nil {
				return store.Receipt{}, err
			}
			return s.prepare(q, &drafts[0], checkAt)
		case r.isCopy:
			return submitCopy(&s.patience, q, &drafts[0], due)
		case due > 0:
			return q.Schedule(&s.patience, &drafts[0], due)
		default:
			return q.Submit(&s.patience, drafts)
		}
	}

	var ticket store.Receipt
	var originals []store.Original
	if s.dedup == nil || record.IsGroupTopic(r.topic) {
		ticket, err = submit()
	} else {
		send := store.Send{Queue: q, Drafts: drafts, IsHalf: checkAt > 0, Ordered: r.ordered || r.puts.Order}
		ticket, originals, err = s.dedup.Admit(&s.patience, send, submit)
	}
	switch {
	case err != nil:
	case originals != nil:
		s.acknowledgeAgain(request, r, originals)
	default:
		s.acknowledge(request, r, q, ticket)
	}
	return err
}

// holdOf returns when a timer is due, or when to check a half message, or neither.
func (s *session) holdOf(r *sendRequest, now time.Time) (due, checkAt int64, err error) {
	// A batch's own properties are not stored, but must not ask for anything either.
	due, err = s.config.DelayLevels.Due(r.draft.Properties, now, s.config.TimerMaxDelay)
	drafts := s.scratch.drafts
	for i := 0; r.isBatch && i < len(drafts) && due == 0 && err == nil; i++ {
		due, err = s.config.DelayLevels.Due(drafts[i].Properties, now, s.config.TimerMaxDelay)
	}
	switch {
	case err != nil:
	case r.isBatch && (r.isHalf || due > 0):
		err = wire.Errorf(wire.IllegalMessage, "a batch cannot hold a delayed message or a transaction's")
	case r.isHalf && due > 0 && r.draft.Reconsumed == 0:
		err = wire.Errorf(wire.IllegalMessage, "a transaction's message cannot be delayed")
	case r.isHalf && due == 0:
		checkAt, err = s.config.Transactions.FirstCheck(r.draft.Properties, now)
	case due == 0:
		for i := range drafts {
			timers.DropElapsed(&drafts[i])
		}
		if !r.isBatch { // it may have moved
			r.uniqueKey = drafts[0].Properties.Get(record.PropertyUniqueKey)
		}
	}
	return due, checkAt, err
}

// acknowledgeAgain repeats the answer to an earlier send.
func (s *session) acknowledgeAgain(request *wire.Command, r *sendRequest, originals []store.Original) {
	ids, ticket := s.scratch.ids[:0], originals[0].Receipt
	for _, o := range originals {
		ids = append(record.AppendOffsetID(ids, o.StoreHost, o.LogOffset), ',')
	}
	s.scratch.ids = ids
	s.answerSend(request, r, originals[0].QueueID, ticket)
}
