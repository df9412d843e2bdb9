package grpc

import (
	"fmt"
	"strconv"
	"sync"

	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// maxQueuedChecks bounds the checks that wait for one Telemetry stream. The rest are made in a later round.
const maxQueuedChecks = 1024

// transactionID spells the handle of a half message.
func transactionID(handle int64) string { return fmt.Sprintf("%016X", handle) }

func endTransaction(r *call) error {
	var request api.EndTransactionRequest
	if err := r.read(&request); err != nil {
		return err
	}
	topic, err := topicName(request.GetTopic())
	if err != nil {
		return err
	}
	handle, err := strconv.ParseUint(request.GetTransactionId(), 16, 63)
	if err != nil {
		return api.Code_INVALID_TRANSACTION_ID.Errorf("the transaction id %.64q is not one that a send has returned", request.GetTransactionId())
	}
	verdict := transactions.Verdict{Handle: int64(handle), Group: topic, MessageID: request.GetMessageId()}
	switch request.GetResolution() {
	case api.TransactionResolution_COMMIT:
		verdict.Outcome = record.FlagCommitted
	case api.TransactionResolution_ROLLBACK:
		verdict.Outcome = record.FlagRolledBack
	case api.TransactionResolution_TRANSACTION_RESOLUTION_UNSPECIFIED: // The producer does not know yet.
	default:
		return api.Code_BAD_REQUEST.Errorf("the resolution is %v: it must be COMMIT or ROLLBACK", request.GetResolution())
	}
	if verdict.MessageID == "" { // Without it, the handle could be that of another message by now.
		return api.Code_ILLEGAL_MESSAGE_ID.Errorf("the transaction's message id is empty")
	}
	ctx := r.timeout.begin()
	receipt, err := r.broker.Transactions.End(ctx, r.user, verdict)
	if err != nil {
		return err
	}
	if err := r.await(ctx, receipt); err != nil {
		return err
	}
	return r.succeed()
}

// A checkQueue has the half messages that a Telemetry stream is to ask its producer about.
type checkQueue struct {
	account *budget.Account
	ready   wait.Signal

	mu       sync.Mutex
	queued   []check
	isClosed bool
}

type check struct {
	half   record.Record
	memory budget.Reservation
}

func newCheckQueue(account *budget.Account) *checkQueue {
	return &checkQueue{account: account, ready: wait.NewSignal()}
}

// add keeps the record. It never waits, and reports false if the client is too far behind.
func (q *checkQueue) add(half record.Record) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.isClosed || len(q.queued) >= maxQueuedChecks {
		return false
	}
	memory, ok := q.account.TryReserveRecordsWithOverflow(len(half), len(q.queued) == 0)
	if ok {
		q.queued = append(q.queued, check{half, memory})
		q.ready.Raise()
	}
	return ok
}

// take returns the oldest check. The caller releases its memory.
func (q *checkQueue) take() (next check, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.queued) == 0 {
		return next, false
	}
	next, q.queued[0] = q.queued[0], check{}
	q.queued = q.queued[1:]
	return next, true
}

func (q *checkQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range q.queued {
		q.queued[i].memory.Release()
	}
	q.queued, q.isClosed = nil, true
}

func (r *call) sendChecks(checks *checkQueue) error {
	for next, ok := checks.take(); ok; next, ok = checks.take() {
		err := r.sendCheck(next.half)
		next.memory.Release()
		// Python does not open its stream again, so it must outlive a check that fails. The broker will repeat that.
		if err != nil && r.rpc.Err() == nil {
			r.report("telemetry", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (r *call) sendCheck(half record.Record) error {
	body, memory, err := r.plainBody(half)
	if err != nil {
		return err
	}
	defer memory.Release()
	command := &api.RecoverOrphanedTransactionCommand{
		Message: toMessage(half, &api.Resource{Name: string(half.Topic())}, body), TransactionId: transactionID(half.LogOffset()),
	}
	return r.rpc.Send(&api.TelemetryCommand{Status: statusOK, Command: &api.TelemetryCommand_RecoverOrphanedTransactionCommand{RecoverOrphanedTransactionCommand: command}})
}
