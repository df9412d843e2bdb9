package broker

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/store"
	"github.com/uringmq/uringmq/internal/transactions"
)

// sendWithCare is the rest of a send that may not go straight to its queue: a
// timer, a half message, a consumer's own retry, or a duplicate.
func (s *session) sendWithCare(request *remoting.Command, r *sendRequest, q *store.Queue) (err error) {
	drafts, now := s.scratch.drafts, time.Now()
	group, isRetry := strings.CutPrefix(q.Topic().Name(), record.RetryPrefix)
	ofGroup := isRetry || strings.HasPrefix(q.Topic().Name(), record.DeadLetterPrefix)
	var due, checkAt int64
	if r.mayBeHeld {
		if due, checkAt, err = s.holdOf(r, ofGroup, now); err != nil {
			return err
		}
	}
	if isRetry {
		if r.isBatch {
			return remoting.Errorf(remoting.IllegalMessage, "a retry topic takes no batch")
		}
		if err := s.admitGroup(group); err != nil {
			return err
		}
		if dead, err := s.deadLetterQueueIfSpent(request, group, &drafts[0]); err != nil {
			return err
		} else if dead != nil {
			q, due = dead, 0
		}
	}
	submit := func() (store.Ticket, error) {
		switch {
		case checkAt > 0:
			return q.Prepare(&s.patience, &drafts[0], checkAt)
		case due > 0:
			return q.Schedule(&s.patience, &drafts[0], due)
		default:
			return q.Submit(&s.patience, drafts)
		}
	}

	var ticket store.Ticket
	var originals []store.Original
	if s.dedup == nil || ofGroup {
		ticket, err = submit()
	} else {
		ticket, originals, err = s.dedup.Admit(&s.patience, q.Topic(), drafts, submit)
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
func (s *session) holdOf(r *sendRequest, ofGroup bool, now time.Time) (due, checkAt int64, err error) {
	drafts := s.scratch.drafts
	if r.isBatch { // its own properties are not stored, but must not ask for anything either
		drafts = append(slices.Clip(drafts), r.draft)
	}
	for i := range drafts {
		properties := drafts[i].Properties
		if due, err = s.config.DelayLevels.Due(properties, now, s.config.TimerMaxDelay); err != nil {
			return 0, 0, err
		}
		// A delivered message keeps its mark, so a copy that a consumer sends back has it too.
		isHalf := !ofGroup && bytes.EqualFold(properties.Get(transactions.PropertyMark), []byte("true"))
		switch isHalf = isHalf || r.isPrepared; {
		case r.isBatch && (isHalf || due > 0):
			return 0, 0, remoting.Errorf(remoting.IllegalMessage, "a batch cannot hold a delayed message or a transaction's")
		case isHalf && due > 0 && r.draft.Reconsumed == 0:
			return 0, 0, remoting.Errorf(remoting.IllegalMessage, "a transaction's message cannot be delayed")
		case isHalf && due == 0:
			checkAt, err = s.config.Transactions.FirstCheck(properties, now)
		}
	}
	return due, checkAt, err
}

// acknowledgeAgain repeats the answer to an earlier send.
func (s *session) acknowledgeAgain(request *remoting.Command, r *sendRequest, originals []store.Original) {
	ids, ticket := s.scratch.ids[:0], originals[0].Ticket
	for _, o := range originals {
		ids = append(record.AppendOffsetID(ids, o.StoreHost, o.LogOffset), ',')
	}
	s.scratch.ids = ids
	s.answerSend(request, r, originals[0].QueueID, ticket)
}
