package remoting

import (
	"errors"
	"math"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxPollTime is the longest that the broker lets a pop wait.
const maxPollTime = time.Minute

// A runningPop is a pop on its way to a response. It has a goroutine, since its leases must be stored first.
type runningPop struct {
	origin
	session *session
	request broker.ReceiveRequest
	// whyNoWait is set if the client has asked to wait, and may not.
	whyNoWait error
	out       broker.Deliveries
	memory    budget.Batch
}

func pop(s *session, r request) error {
	p := &runningPop{origin: r.origin, session: s, memory: s.conn.Memory.NewBatch()}
	if err := decodePop(r, &p.request); err != nil || r.IsOneWay() {
		return err
	}
	p.out.Reserve = p.memory.Resize
	s.conn.ExpectSilence(p.request.MaxWait)
	if p.request.MaxWait == 0 {
		return s.spawn(r, p.run)
	}
	memory, err := s.admitLongPoll(r.FieldsSize())
	if err != nil {
		p.request.MaxWait, p.whyNoWait = 0, err
		return s.spawn(r, p.run)
	}
	s.postponed = true
	s.spawning.Go(func() {
		defer s.longPolls.Add(-1)
		defer memory.Release()
		s.conclude(p.origin, p.run())
	})
	return nil
}

// admitLongPoll gives a pop the memory of a parked pull, and more for a large one if that keeps nobody waiting.
// Under spawn, a proxy's many polls would keep its acks from being read.
func (s *session) admitLongPoll(size int) (memory budget.Reservation, _ error) {
	if size > budget.SmallMessage {
		var ok bool
		if memory, ok = s.conn.Memory.TryReserveCall(size, false); !ok {
			return memory, errs.TooManyWaiters.Errorf("the connection has no memory for another pop of %d bytes to wait (--memory)", size)
		}
	}
	if s.longPolls.Add(1) > int64(s.settings.MaxParkedPulls) {
		s.longPolls.Add(-1)
		memory.Release()
		s.conn.Memory.Budget().CloseSlowClients() // Their pops may be what fills the limit.
		return memory, errs.TooManyWaiters.Errorf("%d pops are waiting for messages, which is the limit (--max-parked-pulls)", s.settings.MaxParkedPulls)
	}
	return memory, nil
}

// decodePop leaves out bornTime, so that the wait does not depend on the client's clock.
func decodePop(r request, into *broker.ReceiveRequest) error {
	const fromOldest = 0
	args := r.args()
	*into = broker.ReceiveRequest{
		Group: args.Text("consumerGroup"), Topic: args.Text("topic"), QueueID: args.IntOr("queueId", 32, -1),
		Filter:    groups.Subscription{Expression: string(r.Field("exp")), Type: string(r.Field("expType"))},
		Limits:    store.ReadLimits{Count: int(args.Int("maxMsgNums", 32))},
		Invisible: millis(args.Int("invisibleTime", 64)), MaxWait: min(max(millis(args.IntOr("pollTime", 64, 0)), 0), maxPollTime),
		Ordered: r.Is("order", "true"), AttemptID: string(r.Field("attemptId")), FromOldest: args.IntOr("initMode", 32, fromOldest) == fromOldest,
	}
	if args.Err == nil && into.Limits.Count < 1 {
		return errs.Invalid.Errorf("maxMsgNums is %d: it must be at least 1", into.Limits.Count)
	}
	return args.Err
}

// millis saturates where a duration would overflow.
func millis(count int64) time.Duration {
	const most = math.MaxInt64 / int64(time.Millisecond)
	return time.Duration(min(max(count, -most), most)) * time.Millisecond
}

// run responds, or returns the error to respond with.
func (p *runningPop) run() error {
	s := p.session
	defer p.memory.Release()
	err := p.receive()
	switch {
	case s.ctx.Err() != nil: // The connection would not read the acks.
		p.out.Release()
	case err == nil && len(p.out.List) == 0 && p.whyNoWait != nil:
		err = p.whyNoWait
		fallthrough
	case err != nil:
		return withCode(err, wire.PollingFull, errs.TooManyWaiters, errs.TooManyLeases)
	}
	code := wire.Success
	if len(p.out.List) == 0 {
		code = wire.PollingTimeout
	}
	outcome := outcomeOf(p.header, code)
	outcome.Parked = p.request.MaxWait > 0
	s.count(outcome, p.arrived, 1)
	s.conn.WriteViews(p.response(code), func() {})
	if s.conn.IsBroken() {
		p.out.Release()
	}
	return nil
}

// receive waits for memory between its tries, since the group's other members would wait with it inside one.
func (p *runningPop) receive() error {
	s, request := p.session, p.request
	for until := time.Now().Add(request.MaxWait); ; request.MaxWait = max(time.Until(until), 0) {
		err := s.core.Consumer.Receive(s.ctx, p.user, &request, &p.out)
		if !errors.Is(err, budget.ErrNoRoomNow) {
			return err
		}
		if err := p.memory.Await((*budget.Account).ReserveRecords); err != nil {
			return err
		}
	}
}
