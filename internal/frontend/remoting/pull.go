package remoting

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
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
//
// Most pulls need neither the disk nor a wait for memory, and get no goroutine: the connection's own reads
// them, and responds or parks them. A pull that would hold up other requests moves to a goroutine of its own.
type runningPull struct {
	origin
	session *session
	fetch   broker.Fetch
	// next is the pull after this one in a pullList.
	next *runningPull
}

var pullPool = sync.Pool{New: func() any { return new(runningPull) }}

func pull(s *session, r request) error {
	var decoded broker.FetchRequest
	if err := s.pulls.decode(r.Command, &decoded); err != nil {
		return err
	}
	p := pullPool.Get().(*runningPull)
	p.origin, p.session = r.origin, s
	if err := s.core.Consumer.Fetch(&s.deadline, r.user, &decoded, &p.fetch); err != nil || decoded.CommitOnly {
		p.end()
		return err
	}
	if !p.runInline() {
		return s.spawn(r, p.run)
	}
	s.postponed = true
	return nil
}

// A lastText is the value that a field had in the last request, which spares the next an allocation.
type lastText string

func (t *lastText) of(value []byte) string {
	if len(value) > record.MaxNameLength {
		return string(value)
	}
	if string(value) != string(*t) {
		*t = lastText(value)
	}
	return string(*t)
}

func (all *pulls) decode(command *wire.Command, r *broker.FetchRequest) error {
	args := wire.Args{Command: command}
	flags := args.IntOr("sysFlag", 32, 0)
	r.GroupQueue = broker.GroupQueue{Group: all.group.of(args.Bytes("consumerGroup")), Topic: args.Field("topic"), QueueID: args.Int("queueId", 32)}
	r.From = args.Int("queueOffset", 64)
	r.Consumed, r.Commits, r.CommitOnly = args.IntOr("commitOffset", 64, -1), flags&wire.PullCommits != 0, command.IsOneWay()
	// Apache's Go pull consumer asks for 0 by default, and gets one message from Apache's broker.
	r.Limits = store.ReadLimits{Count: cmp.Or(int(args.Int("maxMsgNums", 32)), 1), Bytes: int(args.IntOr("maxMsgBytes", 32, 0))}
	if flags&wire.PullMayWait != 0 {
		r.MaxWait = time.Duration(min(max(args.IntOr("suspendTimeoutMillis", 64, 0), 0), math.MaxInt32)) * time.Millisecond
	}
	r.FilterVersion, r.HasFilter = args.IntOr("subVersion", 64, 0), flags&wire.PullHasSubscription != 0
	if r.HasFilter {
		r.Filter = groups.Subscription{
			Expression: all.expression.of(command.Field("subscription")), Type: all.expressionType.of(command.Field("expressionType")),
			ClassFilter: flags&wire.PullClassFilter != 0,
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

// runInline responds or parks without waiting for anything, or else reports false.
func (p *runningPull) runInline() bool {
	s := p.session
	if s.pulls.finishing.Load() {
		return false
	}
	status, r := p.tryRead()
	if r == nil {
		return false
	}
	if status == broker.Waiting {
		s.results.put(r)
		return p.wait() == nil
	}
	w := p.begin(status, r)
	finish := s.conn.StartViews(s.results.frame(&w, r), r.release)
	p.end()
	if finish == nil {
		s.results.put(r)
		return true
	}
	s.pulls.finishing.Store(true)
	s.spawning.Go(func() {
		finish()
		s.results.put(r)
		s.pulls.finishing.Store(false)
	})
	return true
}

// tryRead returns a result to put back, or nil if the read would have to wait or has failed.
func (p *runningPull) tryRead() (broker.FetchStatus, *result) {
	results := &p.session.results
	r := results.tryGet()
	if r == nil {
		return 0, nil
	}
	status, ok := p.fetch.TryRead(&r.Records)
	if !ok {
		results.put(r)
		return 0, nil
	}
	return status, r
}

// run responds or parks, on a goroutine that may wait. It responds to an error too, and returns nil.
func (p *runningPull) run() error {
	s := p.session
	r := s.results.get()
	status, err := p.fetch.Read(context.Background(), &r.Records)
	if err == nil && status != broker.Waiting {
		w := p.begin(status, r)
		s.results.write(&w, r)
	}
	s.results.put(r)
	if err == nil && status == broker.Waiting {
		if err = p.wait(); err == nil {
			return nil
		}
		s.conn.Memory.Budget().CloseSlowClients() // Their pulls may be what fills the limit.
	}
	s.conclude(p.origin, err)
	p.end()
	return nil
}

// wait parks the pull, if it is not parked yet. Once it has succeeded, the pull belongs to whoever wakes it.
func (p *runningPull) wait() error {
	if !p.fetch.IsParked() {
		maxWait, err := p.fetch.Park(p)
		if err != nil {
			return err
		}
		p.session.spawning.Add(1)
		p.session.conn.ExpectSilence(maxWait)
	}
	p.fetch.Watch()
	return nil
}

// Wake implements broker.FetchOwner.
func (p *runningPull) Wake() { p.session.pulls.wake(p) }

// begin counts the pull, and starts its response.
func (p *runningPull) begin(status broker.FetchStatus, r *result) wire.Builder {
	response := pullResponses[status]
	outcome := outcomeOf(p.header, response.code)
	outcome.Parked = p.fetch.IsParked()
	p.session.count(outcome, p.arrived, 1)
	w := r.begin(p.header, response.code, response.remark)
	w.Int("nextBeginOffset", r.Next)
	w.Int("minOffset", r.Min)
	w.Int("maxOffset", r.Max)
	w.Int("suggestWhichBrokerId", 0)
	return w
}

// end follows the response. A parked pull counts until then, since that is what covers its memory.
func (p *runningPull) end() {
	if p.fetch.IsParked() {
		p.fetch.Unpark()
		p.session.spawning.Done()
	}
	p.fetch.Reset()
	p.origin, p.session = origin{}, nil
	pullPool.Put(p)
}
