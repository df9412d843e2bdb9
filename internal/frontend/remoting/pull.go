package remoting

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// pullResponses has the code and the remark for each outcome of a fetch.
var pullResponses = [...]struct {
	code   int
	remark string
}{
	broker.Found:      {code: wire.Success},
	broker.NothingNew: {code: wire.NothingNew},
	broker.Again:      {code: wire.PullAgain},
	broker.OutOfRange: {wire.OffsetMoved, store.ErrOutOfRange.Error()},
	broker.Redirected: {wire.OffsetMoved, "the group's offset has been reset, or is from another history of the queue"},
}

// A runningPull is a pull on its way to a response.
type runningPull struct {
	origin
	session *session
	fetch   broker.Fetch
	// memory is that of its goroutine, until it is counted among the parked pulls.
	memory budget.Reservation
}

func pull(s *session, r request) error {
	var decoded broker.FetchRequest
	if err := decodePull(r.Command, &decoded); err != nil {
		return err
	}
	p := &runningPull{origin: r.origin, session: s}
	if err := s.core.Consumer.Fetch(&s.deadline, r.user, &decoded, &p.fetch); err != nil || decoded.CommitOnly {
		return err
	}
	s.spawnWith(&p.memory, r, p.run)
	return nil
}

func decodePull(command *wire.Command, r *broker.FetchRequest) error {
	args := wire.Args{Command: command}
	flags := args.IntOr("sysFlag", 32, 0)
	r.GroupQueue, r.From = groupQueue(&args), args.Int("queueOffset", 64)
	r.Consumed, r.Commits, r.CommitOnly = args.IntOr("commitOffset", 64, -1), flags&wire.PullCommits != 0, command.IsOneWay()
	// Apache's Go pull consumer asks for 0 by default, and gets one message from Apache's broker.
	r.Limits = store.ReadLimits{Count: cmp.Or(int(args.Int("maxMsgNums", 32)), 1), Bytes: int(args.IntOr("maxMsgBytes", 32, 0))}
	if flags&wire.PullMayWait != 0 {
		r.MaxWait = time.Duration(min(max(args.IntOr("suspendTimeoutMillis", 64, 0), 0), math.MaxInt32)) * time.Millisecond
	}
	r.FilterVersion, r.HasFilter = args.IntOr("subVersion", 64, 0), flags&wire.PullHasSubscription != 0
	if r.HasFilter {
		r.Filter = groups.Subscription{
			Expression: string(command.Field("subscription")), Type: string(command.Field("expressionType")), ClassFilter: flags&wire.PullClassFilter != 0,
		}
		r.MayBeSQL = command.FromGo // Apache's Go push consumer calls every expression TAG.
	} else {
		r.ChecksTags = command.Is("expressionType", "TAG")
	}
	if args.Err == nil && r.Limits.Count < 0 {
		return errs.Invalid.Errorf("maxMsgNums is %d: it cannot be negative", r.Limits.Count)
	}
	return args.Err
}

func groupQueue(args *wire.Args) broker.GroupQueue {
	return broker.GroupQueue{Group: args.Text("consumerGroup"), Topic: args.Field("topic"), QueueID: args.Int("queueId", 32)}
}

func (p *runningPull) run() error {
	status, err := p.try()
	if status != broker.Waiting || err != nil {
		return err
	}
	maxWait, err := p.fetch.Park()
	if err != nil {
		p.session.conn.Memory.Budget().CloseSlowClients() // Their pulls may be what fills the limit.
		return err
	}
	defer p.fetch.Unpark()
	p.memory.Release()
	p.session.conn.ExpectSilence(maxWait)
	for status == broker.Waiting && err == nil {
		p.fetch.Wait()
		status, err = p.try()
	}
	return err
}

// try responds, unless the status is Waiting.
func (p *runningPull) try() (broker.FetchStatus, error) {
	results := &p.session.results
	r := results.get()
	defer results.put(r)
	status, err := p.fetch.Read(context.Background(), &r.Records)
	if status == broker.Waiting || err != nil {
		return status, err
	}
	response := pullResponses[status]
	outcome := outcomeOf(p.header, response.code)
	outcome.Parked = p.fetch.IsParked()
	p.session.count(outcome, p.arrived, 1)
	w := r.begin(p.header, response.code, response.remark)
	w.Int("nextBeginOffset", r.Next)
	w.Int("minOffset", r.Min)
	w.Int("maxOffset", r.Max)
	w.Int("suggestWhichBrokerId", 0)
	results.write(&w, r)
	return status, nil
}
