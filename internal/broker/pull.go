package broker

import (
	"context"
	"errors"
	"time"

	"github.com/uringmq/uringmq/internal/groups"
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/store"
	"github.com/uringmq/uringmq/internal/topics"
)

// maxPullWait stays below the time after which a silent connection is closed.
const maxPullWait = 60 * time.Second

// A pull is a request for a queue's messages.
type pull struct {
	request  remoting.Header
	queue    *store.Queue
	from     int64
	limits   store.ReadLimits
	tagCodes []int32
	wait     time.Duration
}

func (s *session) pull(request *remoting.Command) error {
	args := remoting.Args{Command: request}
	group, flags := groupOf(&args), args.IntOr("sysFlag", 32, 0)
	commit := args.IntOr("commitOffset", 64, -1)
	p := &pull{request: request.Header, from: args.Int("queueOffset", 64)}
	p.limits.Count = int(args.Int("maxMsgNums", 32))
	p.limits.Bytes = int(min(args.IntOr("maxMsgBytes", 32, 0), store.DefaultReadBytes))
	if flags&remoting.PullMayWait != 0 {
		p.wait = time.Duration(min(max(args.IntOr("suspendTimeoutMillis", 64, 0), 0), maxPullWait.Milliseconds())) * time.Millisecond
	}
	version := args.IntOr("subVersion", 64, 0)
	t, q, err := s.queue(&args)
	switch {
	case err != nil:
		return err
	case t.Perm&topics.PermRead == 0:
		return remoting.Errorf(remoting.NoPermission, "topic %s is not readable", t.Name())
	case p.limits.Count < 1:
		return remoting.Errorf(remoting.BadParameter, "maxMsgNums is %d: it must be at least 1", p.limits.Count)
	}
	p.queue = q

	subscription, known := groups.Subscription{Version: version}, true
	if flags&remoting.PullHasSubscription != 0 {
		subscription.Expression, subscription.Type = string(request.Field("subscription")), string(request.Field("expressionType"))
		subscription.ClassFilter = flags&remoting.PullClassFilter != 0
	} else {
		subscription, known = s.groups.Subscription(group, t.Name())
	}
	if !known {
		return remoting.Errorf(remoting.NoSubscription, "no heartbeat has said how group %s subscribes to topic %s", group, t.Name())
	}
	if subscription.Version < version {
		return remoting.Errorf(remoting.StaleSubscription, "the pull is newer than the last heartbeat of group %s", group)
	}
	if p.tagCodes, err = subscription.TagCodes(); err != nil {
		return err
	}
	// The commit counts now and only now: after a wait it would undo newer ones.
	if flags&remoting.PullCommits != 0 && commit >= 0 {
		if err := s.offsets.Set(group, q, commit); err != nil {
			return err
		}
	}
	return s.later(p.request, func() error { return s.servePull(p) })
}

// servePull waits on the queue's own offset, so a message that arrives between
// a read and the wait ends the wait at once: there is no wake-up to miss.
func (s *session) servePull(p *pull) error {
	next, answered, err := s.tryPull(p, p.from, p.wait > 0, true)
	if answered || err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(s.ctx, p.wait)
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
		code, remark := remoting.Success, ""
		switch err := p.queue.Read(context.Background(), from, p.limits, p.tagCodes, &r.Records); {
		case errors.Is(err, store.ErrOutOfRange):
			code, remark = remoting.OffsetMoved, err.Error()
		case err != nil:
			return err
		case len(r.List) > 0:
		case mayWait && (r.Next == from || !first):
			next = r.Next
			return nil
		case r.Next == p.from:
			code = remoting.NothingNew
		default:
			code = remoting.PullAgain
		}
		w := r.begin(p.request, code, remark)
		w.Int("nextBeginOffset", r.Next)
		w.Int("minOffset", r.Min)
		w.Int("maxOffset", r.Max)
		w.Int("suggestWhichBrokerId", 0)
		s.writeResult(&w, r)
		answered = true
		return nil
	})
	return next, answered, err
}
