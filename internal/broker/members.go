package broker

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/groups"
	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/topics"
)

const maxClientIDLength = 1024

type heartbeat struct {
	ClientID  string            `json:"clientID"`
	Consumers []groups.Consumer `json:"consumerDataSet"`
	// WithoutSubscriptions comes from a client that once met a broker that remembers them.
	WithoutSubscriptions bool `json:"withoutSub"`
}

func (s *session) heartbeat(request *remoting.Command) error {
	var beat heartbeat
	if err := json.Unmarshal(request.Body, &beat); err != nil {
		return remoting.Errorf(remoting.BadParameter, "the heartbeat's body is not valid: %v", err)
	}
	if len(beat.Consumers) > 0 && (beat.ClientID == "" || len(beat.ClientID) > maxClientIDLength) {
		return remoting.Errorf(remoting.BadParameter, "a consumer's clientID must have 1 to %d bytes", maxClientIDLength)
	}
	for _, c := range beat.Consumers {
		if err := record.CheckGroup(c.Group); err != nil {
			return remoting.Errorf(remoting.BadParameter, "%v", err)
		}
		if err := record.CheckTopic(record.RetryPrefix + c.Group); err != nil {
			return remoting.Errorf(remoting.BadParameter, "group %s cannot have a retry topic: %v", c.Group, err)
		}
	}
	if beat.WithoutSubscriptions {
		w := remoting.Begin(s.replies, request.Response(remoting.Success), "")
		w.Text("IS_SUB_CHANGE", "true")
		s.replies = w.End(0)
		return nil
	}
	for _, c := range beat.Consumers {
		// Clients and tools expect the group's retry topic. If the disk has no room
		// for it the group consumes all the same, and the next heartbeat tries again.
		_, _ = s.topics.Ensure(&s.patience, record.RetryPrefix+c.Group, topics.Plain(1))
		if err := s.groups.Join(s, beat.ClientID, c, time.Now()); err != nil {
			return err
		}
	}
	return s.reply(request, nil)
}

func (s *session) consumerList(request *remoting.Command) error {
	args := remoting.Args{Command: request}
	group := groupOf(&args)
	if args.Err != nil {
		return args.Err
	}
	ids := s.groups.ClientIDs(group)
	if len(ids) == 0 {
		return remoting.Errorf(remoting.SystemError, "group %s has no members", group)
	}
	return replyJSON(s, request, map[string][]string{"consumerIdList": ids})
}

// checkClientConfig lets a consumer with a filter that cannot be served fail at its start.
func (s *session) checkClientConfig(request *remoting.Command) error {
	var config struct {
		Subscription groups.Subscription `json:"subscriptionData"`
	}
	if err := json.Unmarshal(request.Body, &config); err != nil {
		return remoting.Errorf(remoting.BadParameter, "the request's body is not valid: %v", err)
	}
	if _, err := config.Subscription.TagCodes(); err != nil {
		return err
	}
	return s.reply(request, nil)
}

// notices are the groups whose change a client has yet to hear of. Several
// changes of one group make one notice, so a stuck client costs little.
type notices struct {
	mu      sync.Mutex
	groups  map[string]bool
	sending bool
	opaque  int32
}

// GroupChanged is never called once the session has left its groups.
func (s *session) GroupChanged(group string) {
	n := &s.notices
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.groups == nil {
		n.groups = map[string]bool{}
	}
	if n.groups[group] = true; !n.sending {
		n.sending = true
		s.requests.Go(func() {
			for frames := n.take(); frames != nil; frames = n.take() {
				s.conn.Write(frames)
			}
		})
	}
}

func (n *notices) take() (frames []byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, group := range slices.Sorted(maps.Keys(n.groups)) {
		n.opaque++
		w := remoting.Begin(frames, remoting.Header{Code: remoting.NotifyConsumersChanged, Opaque: n.opaque, Flag: remoting.FlagOneWay}, "")
		w.Text("consumerGroup", group)
		frames = w.End(0)
	}
	n.groups, n.sending = nil, frames != nil
	return frames
}
