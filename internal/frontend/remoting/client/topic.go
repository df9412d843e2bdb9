package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	pullCount = 32
	pullWait  = 15 * time.Second
	// routeRetry is how often Follow looks for a topic that does not exist yet.
	routeRetry = 200 * time.Millisecond
)

// DialWriter connects to a broker that has the topic, or will make it on the first send.
func DialWriter(ctx context.Context, id *identity.Identity, namesrv, topic string) (*Conn, error) {
	names, err := DialNamesrv(ctx, id, namesrv)
	if err != nil {
		return nil, err
	}
	defer names.Close()
	masters, err := names.Route(ctx, topic)
	if HasCode(err, wire.NoTopic) {
		masters, err = names.Route(ctx, wire.AutoCreateTopic)
		if HasCode(err, wire.NoTopic) {
			return nil, wire.Errorf(wire.NoTopic, "topic %s does not exist, and no broker makes topics by itself: use uringmq topic create", topic)
		} else if errors.Is(err, errNoMaster) {
			return nil, fmt.Errorf("topic %s does not exist, and no master broker is there to make it", topic)
		}
	}
	if err != nil {
		return nil, err
	}
	// If none is writable, the first one's error will say why.
	first := slices.IndexFunc(masters, func(m BrokerQueues) bool { return m.Writable })
	return DialAs(ctx, id, masters[max(first, 0)].Address)
}

// FromStart, as Follow.Last, starts at each queue's oldest message.
const FromStart = math.MaxInt64

// Follow reads all the queues of a topic, outside any consumer group.
type Follow struct {
	Identity       *identity.Identity
	Namesrv, Topic string
	// Tags is a tag expression.
	Tags string
	// Last is how many messages before each queue's end to start.
	Last int64
	// Waiting is called if the topic does not exist yet.
	Waiting func()
}

// Run calls use for each message, one at a time, until use fails or ctx ends.
func (f Follow) Run(ctx context.Context, use func(record.Record) error) error {
	tags, err := (&groups.Subscription{Expression: f.Tags}).Tags()
	if err != nil {
		return err
	}
	masters, waited, err := f.route(ctx)
	if err != nil {
		return err
	}
	if waited {
		f.Last = FromStart // all its messages are new
	}
	var mu sync.Mutex
	var useErr error
	serialUse := func(r record.Record) error {
		mu.Lock()
		defer mu.Unlock()
		// A broker filters by the tag's hash, which two tags can share.
		if useErr == nil && (tags == nil || slices.Contains(tags, string(r.Properties().Get(record.PropertyTag)))) {
			useErr = use(r)
		}
		return useErr
	}
	conns := make([]*Conn, len(masters))
	for i, master := range masters {
		if conns[i], err = DialAs(ctx, f.Identity, master.Address); err != nil {
			return err
		}
		defer conns[i].Close()
	}
	group, ctx := errgroup.WithContext(ctx)
	for i, master := range masters {
		for id := range master.ReadQueues {
			group.Go(func() error { return f.follow(ctx, conns[i], Queue{f.Topic, id}, serialUse) })
		}
	}
	return group.Wait()
}

func (f Follow) route(ctx context.Context) (masters []BrokerQueues, waited bool, err error) {
	names, err := DialNamesrv(ctx, f.Identity, f.Namesrv)
	if err != nil {
		return nil, false, err
	}
	defer names.Close()
	for ; ; waited = true {
		if masters, err = names.Route(ctx, f.Topic); !HasCode(err, wire.NoTopic) {
			return masters, waited, err
		}
		if !waited {
			f.Waiting()
		}
		if err := wait.Sleep(ctx, routeRetry); err != nil {
			return nil, true, err
		}
	}
}

func (f Follow) follow(ctx context.Context, conn *Conn, q Queue, use func(record.Record) error) error {
	end, err := conn.Offset(ctx, q.Request(wire.GetMaxOffset))
	if err != nil {
		return err
	}
	for next := max(end-f.Last, 0); ; {
		pulled, err := conn.Pull(ctx, q.PullRequest(next, pullCount, f.Tags, pullWait))
		for i := 0; err == nil && i < len(pulled.Records); i++ {
			err = use(pulled.Records[i])
		}
		if err != nil {
			return err
		}
		next = pulled.Next
	}
}
