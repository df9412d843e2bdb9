package broker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/uringmq/uringmq/internal/broker/filters"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxPullWait is twice what stock clients ask for.
const maxPullWait = 60 * time.Second

// A pull is a request for a queue's messages.
type pull struct {
	call
	queue   *store.Queue
	reader  *reader
	parking *parking
	from    int64
	commit  int64
	limits  store.ReadLimits
	filter  filters.Filter
	wait    time.Duration
	parked  bool
	// memory is that of its goroutine, until it is counted among the parked pulls.
	memory server.Hold
}

func (s *session) pull(request *wire.Command) error {
	args := wire.Args{Command: request}
	group, flags := groupOf(&args), args.IntOr("sysFlag", 32, 0)
	// Parking is taken before the reader, so a change that the reader misses ends the wait.
	p := &pull{call: call{request.Header, s.arrived}, parking: s.parking.Load(), from: args.Int("queueOffset", 64)}
	p.commit = args.IntOr("commitOffset", 64, -1)
	// Apache's Go pull consumer asks for 0 by default, and gets one message from Apache's broker.
	p.limits.Count = min(cmp.Or(int(args.Int("maxMsgNums", 32)), 1), s.config.MaxPullMessages)
	p.limits.Bytes = int(min(args.IntOr("maxMsgBytes", 32, 0), store.DefaultReadBytes))
	if flags&wire.PullMayWait != 0 {
		p.wait = time.Duration(min(max(args.IntOr("suspendTimeoutMillis", 64, 0), 0), maxPullWait.Milliseconds())) * time.Millisecond
	}
	version := args.IntOr("subVersion", 64, 0)
	t, q, err := s.queue(&args)
	switch {
	case err != nil:
		return err
	case t.Perm&topics.PermRead == 0:
		return wire.Errorf(wire.NoPermission, "topic %s is not readable", t.Name())
	case p.limits.Count < 1:
		return wire.Errorf(wire.BadParameter, "maxMsgNums is %d: it cannot be negative", p.limits.Count)
	}
	if p.queue, p.reader = q, s.reader(group, q); !p.reader.settings.MayConsume {
		return wire.Errorf(wire.NoPermission, "group %s may not consume: its consumeEnable is false", group)
	}
	subscription, err := s.subscription(request, p, flags, version)
	if err != nil {
		return err
	}
	if p.filter, err = s.filters.Compile(&subscription); err != nil {
		return err
	}
	if generation := s.offsets.Generation(); p.reader.admittedIn != generation {
		if request.IsOneWay() {
			return nil // it could not hear of a redirect
		}
		// A group gets no message for whose commit there is no room.
		if !p.reader.member.IsBroadcast() && s.groupExists(group) {
			if err := s.offsets.Reserve(group, q.Topic()); err != nil {
				return err
			}
		}
		if position, redirected := s.offsets.Admit(p.position()); redirected {
			s.logRedirect(p, position)
			return s.spawn(p.request, func() error { return s.redirectPull(p, position) })
		}
		p.reader.admittedIn = generation
		if flags&wire.PullCommits != 0 {
			_ = s.settings.Ensure(&s.patience, group) // retention waits for listed groups; a commit of its own tries again
		}
	}
	// The commit counts now and only now: after a wait it would undo newer ones.
	if flags&wire.PullCommits != 0 && p.commit >= 0 && (max(p.commit, p.from) <= q.Visible() || s.config.Side != nil) {
		if err := s.offsets.Set(group, q, p.commit); err != nil {
			return err
		}
	}
	if !request.IsOneWay() {
		s.spawnIn(&p.memory, p.request, func() error { return s.servePull(p) })
	}
	return nil
}

func (p *pull) position() offsets.Pull {
	at, member := offsets.Pull{Queue: p.queue, From: p.from, Commit: p.commit}, &p.reader.member
	at.Group, at.Push = p.reader.group, member.PushID()
	if member.IsBroadcast() {
		at.Member = member.ClientID
	}
	return at
}

// subscription is the one in the pull, or else the one in its own connection's last heartbeat.
func (s *session) subscription(request *wire.Command, p *pull, flags, version int64) (groups.Subscription, error) {
	group, topic, told := p.reader.group, p.queue.Topic().Name(), p.reader.member.Subscription
	if flags&wire.PullHasSubscription != 0 {
		own := groups.Subscription{
			Expression: string(request.Field("subscription")), Type: string(request.Field("expressionType")),
			ClassFilter: flags&wire.PullClassFilter != 0,
		}
		// Apache's Go push consumer calls every expression TAG. Taken so, SQL92 would skip all messages.
		switch {
		case !request.FromGo || own.Expression == "*" || own.IsSQL():
		case p.reader.isMember && told.Expression == own.Expression:
			return told, nil
		case s.filters.CouldBeSQL(own.Expression):
			return own, wire.Errorf(wire.NoSubscription, "no heartbeat on this connection has said whether %.80q is tags or SQL92", own.Expression)
		}
		return own, nil
	}
	switch {
	case !p.reader.isMember:
		// Only a push consumer of a clustering group commits with its pulls.
		if flags&wire.PullCommits != 0 && p.commit > 0 {
			s.offsets.Doubt(group, p.queue, p.from)
		}
		return told, wire.Errorf(wire.NoSubscription, "no heartbeat on this connection has said how group %s subscribes to topic %s", group, topic)
	case p.reader.member.IsBroadcast() && !p.reader.settings.MayBroadcast:
		return told, wire.Errorf(wire.NoPermission, "group %s may not broadcast: its consumeBroadcastEnable is false", group)
	case told.Version < version && !told.IsSQL() && request.Is("expressionType", "TAG"):
		// Java raises the version at each rebalance, and may not get its heartbeat out for
		// 30 s. Clients filter by tag again, so it is safe to send them everything meanwhile.
		return groups.Subscription{}, nil
	case told.Version < version:
		return told, wire.Errorf(wire.StaleSubscription, "the pull is newer than the last heartbeat of group %s", group)
	}
	return told, nil
}

// servePull waits on the queue's own offset, so a message that arrives between
// a read and the wait ends the wait at once: there is no wake-up to miss.
func (s *session) servePull(p *pull) error {
	next, answered, err := s.tryPull(p, p.from, p.wait > 0, true)
	if answered || err != nil {
		return err
	}
	if err := s.park(); err != nil {
		return err
	}
	defer s.unpark()
	p.parked = true
	p.memory.Release()
	s.conn.ExpectSilence(p.wait)
	ctx, cancel := context.WithTimeout(p.parking.ctx, p.wait)
	defer cancel()
	for !answered && err == nil {
		arrived := p.queue.Wait(ctx, next) == nil && ctx.Err() == nil
		next, answered, err = s.tryPull(p, next, arrived, false)
	}
	return err
}

// tryPull answers the pull, unless it finds nothing and may wait for offset next.
func (s *session) tryPull(p *pull, from int64, mayWait, first bool) (next int64, answered bool, err error) {
	err = s.withResult(func(r *result) error {
		code, remark := wire.Success, ""
		err := p.filter.Read(context.Background(), p.queue, from, p.limits, &r.Records)
		if s.config.Side != nil && from > r.Max && errors.Is(err, store.ErrOutOfRange) {
			r.Next, err = from, nil // the consumer has had more from the master than this slave has
		}
		switch {
		case errors.Is(err, store.ErrOutOfRange):
			code, remark = wire.OffsetMoved, err.Error()
			if from > r.Max {
				r.Next = max(s.rewind(p), r.Min)
			}
		case err != nil:
			return err
		case !first && s.outdated(p):
			// The next pull finds out what has changed.
			r.Release()
			code, r.Next = wire.PullAgain, from
		case len(r.List) > 0:
		case mayWait && (r.Next == from || !first):
			next = r.Next
			return nil
		case r.Next == p.from:
			code = wire.NothingNew
		default:
			code = wire.PullAgain
		}
		s.answerPull(p, r, code, remark)
		answered = true
		return nil
	})
	return next, answered, err
}

// outdated reports whether what let a pull in has changed while it waited. The
// epoch alone cannot tell, since it also moves for other groups and topics.
func (s *session) outdated(p *pull) bool {
	r := p.reader
	if r.resubscriptions != s.resubscriptions.Load() {
		return true
	}
	if r.epoch == s.epoch.Load() {
		return false
	}
	settings := s.settings.Get(r.group)
	return p.parking.ctx.Err() != nil || settings.MayConsume != r.settings.MayConsume || settings.MayBroadcast != r.settings.MayBroadcast ||
		s.offsets.IsRedirected(r.group, p.queue) || s.stats.Find(p.queue.Topic().Name(), r.group) != r.traffic
}

// rewind is for a consumer beyond its queue's end. The messages before that end may all be new to it.
func (s *session) rewind(p *pull) int64 {
	if isSystemGroup(p.reader.group) {
		return 0
	}
	position := s.offsets.Rewind(p.position())
	s.logRedirect(p, position)
	return position
}

func (s *session) logRedirect(p *pull, position int64) {
	s.logger.Info("moving a consumer, whose offset was reset or is from another history of the queue",
		"group", p.reader.group, "topic", p.queue.Topic().Name(), "queue", p.queue.ID(), "offset", p.from, "to", position)
}

func (s *session) redirectPull(p *pull, position int64) error {
	return s.withResult(func(r *result) (err error) {
		if r.Min, r.Max, err = p.queue.Bounds(context.Background()); err == nil {
			r.Next = max(position, r.Min)
			s.answerPull(p, r, wire.OffsetMoved, "the group's offset has been reset, or is from another history of the queue")
		}
		return err
	})
}

func (s *session) answerPull(p *pull, r *result, code int, remark string) {
	if p.reader.pulled.Store(r.Next); len(r.List) == 0 {
		s.stats.Misses.Add(stats.Totals{Requests: 1})
	} else {
		size := r.Size()
		s.stats.Gets.Count(len(r.List), size)
		p.reader.traffic.Gets.Count(len(r.List), size)
	}
	outcome := p.outcome(code)
	outcome.Parked = p.parked
	s.config.Calls.Count(outcome, uptime()-p.arrived, 1)
	w := r.begin(p.request, code, remark)
	w.Int("nextBeginOffset", r.Next)
	w.Int("minOffset", r.Min)
	w.Int("maxOffset", r.Max)
	w.Int("suggestWhichBrokerId", 0)
	s.writeResult(&w, r)
}
