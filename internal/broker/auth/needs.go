package auth

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	// lookupTimeout bounds the wait for the message that a request names.
	lookupTimeout = 3 * time.Second
	// maxClientID is above the broker's own limit, and bounds what a gate keeps.
	maxClientID = 4096
)

// A need is what a request asks of the gate's user. Where a handler could take
// a name from several places, it checks them all. A code without one is denied.
type need func(*gate, *wire.Command) error

var (
	consuming = all(group("consumerGroup"), topic(sub))
	managing  = all(group("group"), topic(sub))
)

var brokerNeeds = map[int]need{
	wire.SendMessage:    send,
	wire.SendMessageV2:  send,
	wire.SendBatch:      send,
	wire.SendReply:      reply,
	wire.SendReplyV2:    reply,
	wire.EndTransaction: endTransaction,

	wire.Heartbeat:         heartbeat,
	wire.UnregisterClient:  anyUser, // it concerns its own connection
	wire.CheckClientConfig: anyUser, // it only compiles a filter

	wire.PullMessage:          consuming,
	wire.LitePullMessage:      consuming,
	wire.QueryConsumerOffset:  consuming,
	wire.UpdateConsumerOffset: consuming,
	wire.GetConsumerList:      group("consumerGroup"),
	wire.LockQueues:           namesInBody,
	wire.UnlockQueues:         namesInBody,
	wire.SetRequestMode:       namesInBody,
	wire.SendMessageBack:      all(group("group"), message),

	// The broker refuses these, and says what to use instead.
	wire.QueryAssignment: namesInBody,
	wire.FirstPop:        consuming,

	wire.QueryMessage:         topic(sub),
	wire.ViewMessageByID:      message,
	wire.GetMinOffset:         topic(pub | sub),
	wire.GetMaxOffset:         topic(pub | sub),
	wire.SearchOffsetByTime:   topic(pub | sub),
	wire.GetEarliestStoreTime: topic(pub | sub),
	wire.GetTopicConfig:       topic(pub | sub),
	wire.GetTopicStats:        topic(pub | sub),
	wire.QueryConsumeQueue:    all(topic(sub), groupIfNamed),
	wire.GetTopicConsumers:    all(topic(sub), everyGroup),

	wire.GetGroup:               group("group"),
	wire.GetConsumerConnections: group("consumerGroup"),
	wire.GetConsumeStats:        all(group("consumerGroup"), topicList),
	wire.GetConsumerStatus:      managing,
	wire.ResetOffset:            managing,

	wire.CreateTopic:            admin,
	wire.CreateTopics:           admin,
	wire.PutGroups:              admin,
	wire.GetAllConsumeStats:     admin,
	wire.GetReplicaStatus:       admin,
	wire.GetColdReadLimits:      admin,
	wire.DeleteExpiredLog:       admin,
	wire.CleanExpiredQueues:     admin,
	wire.CleanUnusedTopics:      admin,
	wire.DeleteTopic:            admin,
	wire.GetAllTopics:           admin,
	wire.GetSystemTopics:        admin,
	wire.PutGroup:               admin,
	wire.DeleteGroup:            admin,
	wire.GetAllGroups:           admin,
	wire.GetProducerConnections: admin,
	wire.GetAllProducers:        admin,
	wire.GetConsumerRunningInfo: admin,
	wire.ConsumeDirectly:        all(admin, messageByID),
	wire.ListTransactions:       unboundAdmin,
	wire.ResumeTransaction:      unboundAdmin,
	wire.GetRuntimeInfo:         admin,
	wire.GetBrokerStats:         admin,
	wire.GetBrokerConfig:        admin,
	wire.UpdateBrokerConfig:     admin,
}

var namesrvNeeds = map[int]need{
	wire.GetRoute: route,
	// These name clusters and brokers, which every client must find.
	wire.GetClusterInfo:  anyUser,
	wire.GetSystemRoutes: anyUser,
	// The name server leaves out what is not among the user's VisibleTopics.
	wire.GetTopicList:     anyUser,
	wire.GetClusterTopics: anyUser,

	wire.RegisterBroker:      admin,
	wire.UnregisterBroker:    admin,
	wire.RegisterTopic:       admin,
	wire.QueryDataVersion:    admin,
	wire.BrokerHeartbeat:     admin,
	wire.GetBrokerNodes:      admin,
	wire.DeleteRoute:         admin,
	wire.WipeWritePerm:       admin,
	wire.AddWritePerm:        admin,
	wire.GetKV:               admin,
	wire.PutKV:               admin,
	wire.DeleteKV:            admin,
	wire.GetNamesrvConfig:    admin,
	wire.UpdateNamesrvConfig: admin,
}

func anyUser(*gate, *wire.Command) error { return nil }

func admin(g *gate, request *wire.Command) error {
	if !g.user.admin {
		return g.user.lacks("admin for request code %d", request.Code)
	}
	return nil
}

// route refuses a topic without a right whether or not it exists, so that names cannot be guessed.
// Clients also need two routes that belong to no application: for new topics, and for replies.
func route(g *gate, request *wire.Command) error {
	name := request.Field("topic")
	if g.user.admin || string(name) == wire.AutoCreateTopic || isReplyTopic(name) {
		return nil
	}
	return g.user.checkTopic(pub|sub, name)
}

func isReplyTopic(name []byte) bool {
	return bytes.HasSuffix(name, []byte("_REPLY_TOPIC")) && !bytes.HasPrefix(name, []byte("%"))
}

// everyGroup is for a request whose answer can name any group.
func everyGroup(g *gate, request *wire.Command) error {
	if !g.user.mayKnowEveryGroup() {
		return g.user.lacks("admin, or SUB on every group, for request code %d", request.Code)
	}
	return nil
}

// unboundAdmin is for a request that reads or writes the messages of any topic.
func unboundAdmin(g *gate, request *wire.Command) error {
	if !g.user.isUnbound() {
		return g.user.lacks("admin, with no list of topics or groups, for request code %d", request.Code)
	}
	return nil
}

func all(first, second need) need {
	return func(g *gate, request *wire.Command) error {
		if err := first(g, request); err != nil {
			return err
		}
		return second(g, request)
	}
}

func topic(wanted right) need {
	return func(g *gate, request *wire.Command) error {
		return g.user.checkTopic(wanted, request.Field("topic"))
	}
}

func group(field string) need {
	return func(g *gate, request *wire.Command) error { return g.user.checkGroup(request.Field(field)) }
}

func groupIfNamed(g *gate, request *wire.Command) error {
	if name := request.Field("consumerGroup"); len(name) > 0 {
		return g.user.checkGroup(name)
	}
	return nil
}

// topicList passes a request that names no topic, which is about the group's own.
func topicList(g *gate, request *wire.Command) error {
	for _, field := range []string{"topic", "topicList"} {
		for name := range bytes.FieldsFuncSeq(request.Field(field), func(r rune) bool { return r == ';' }) {
			if err := g.user.checkTopic(sub, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// send checks the topic under both its names, either of which any send may use. No property and no entry of a batch can name another.
func send(g *gate, request *wire.Command) error {
	for i := range request.Fields {
		if name := request.Fields[i].Name; string(name) == "b" || string(name) == "topic" {
			if err := g.user.checkTopic(pub, request.Fields[i].Value); err != nil {
				return err
			}
		}
	}
	return nil
}

// reply needs no right: it is not stored, and its requester takes only one with the id that the request carried.
func reply(g *gate, request *wire.Command) error {
	for _, field := range []string{"i", "properties"} {
		if requester := record.Properties(request.Field(field)).Get("REPLY_TO_CLIENT"); g.producers.isContested(requester) {
			return wire.Errorf(wire.NoPermission, "producers of several users have the client id %q, so the reply could reach the wrong one", requester)
		}
	}
	return nil
}

// Bodies are decoded as their handlers do it, so that repeated and oddly spelled members come out the same.
func decodeBody[T any](request *wire.Command, body *T) error {
	if err := json.Unmarshal(request.Body, body); err != nil {
		return wire.Errorf(wire.BadParameter, "the request's body is not valid: %v", err)
	}
	return nil
}

func heartbeat(g *gate, request *wire.Command) error {
	var beat struct {
		ClientID  string               `json:"clientID"`
		Producers []groups.Declaration `json:"producerDataSet"`
		Consumers []groups.Declaration `json:"consumerDataSet"`
	}
	err := decodeBody(request, &beat)
	for _, c := range beat.Consumers {
		err = cmp.Or(err, g.user.checkGroup([]byte(c.Group)))
		for _, s := range c.Subscriptions {
			err = cmp.Or(err, g.user.checkTopic(sub, []byte(s.Topic)))
		}
	}
	if err != nil || len(beat.Producers) == 0 || beat.ClientID == "" || len(beat.ClientID) > maxClientID {
		return err
	}
	return g.producers.join(g, beat.ClientID)
}

func namesInBody(g *gate, request *wire.Command) error {
	var body struct {
		Group  string              `json:"consumerGroup"`
		Topic  string              `json:"topic"`
		Queues []wire.MessageQueue `json:"mqSet"`
	}
	if err := decodeBody(request, &body); err != nil {
		return err
	}
	err := g.user.checkGroup([]byte(body.Group))
	if body.Topic != "" {
		err = cmp.Or(err, g.user.checkTopic(sub, []byte(body.Topic)))
	}
	for _, q := range body.Queues {
		err = cmp.Or(err, g.user.checkTopic(sub, []byte(q.Topic)))
	}
	return err
}

// message is for a request that reads or copies the message at an offset, whatever topic it claims.
func message(g *gate, request *wire.Command) error {
	args := wire.Args{Command: request}
	if logOffset := args.Int("offset", 64); args.Err == nil {
		return g.checkStored(logOffset, sub, g.topicOfMessage)
	}
	return args.Err
}

// messageByID leaves it to the handler to refuse an id that does not end in an offset.
func messageByID(g *gate, request *wire.Command) error {
	id := request.Field("msgId")
	logOffset, _ := strconv.ParseUint(string(id[max(len(id)-16, 0):]), 16, 64)
	return g.checkStored(int64(logOffset), sub, g.topicOfMessage)
}

func endTransaction(g *gate, request *wire.Command) error {
	args := wire.Args{Command: request}
	if handle := args.Int("commitLogOffset", 64); args.Err == nil {
		return g.checkStored(handle, pub, g.topicOfHalf)
	}
	return args.Err
}

func (g *gate) topicOfMessage(ctx context.Context, logOffset int64) (topic []byte, err error) {
	var found store.Records
	defer found.Release()
	if err = g.store().ReadAnyAt(ctx, logOffset, &found); err == nil {
		err = mapped.Guard(func() { topic = bytes.Clone(found.List[0].Topic()) })
	}
	return topic, err
}

func (g *gate) topicOfHalf(ctx context.Context, handle int64) (topic []byte, err error) {
	_, err = g.store().Settle(ctx, handle, func(_ record.Record, q *store.Queue) (undecided store.Outcome, _ error) {
		topic = []byte(q.Topic().Name())
		return undecided, nil
	})
	if errors.Is(err, store.ErrNotFound) { // a commit still counts after the checks have run out
		return g.topicOfMessage(ctx, handle)
	}
	return topic, err
}

// checkStored refuses an offset that has no message, since one could be there by the time that the handler looks.
func (g *gate) checkStored(logOffset int64, wanted right, topicAt func(context.Context, int64) ([]byte, error)) error {
	if g.user.isUnbound() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	switch topic, err := topicAt(ctx, logOffset); {
	case err != nil:
		return err
	case !g.user.may(wanted, topic):
		return g.user.lacks("%v on the topic of the message at log offset %d", wanted, logOffset)
	}
	return nil
}

func (a *Principal) checkTopic(wanted right, name []byte) error {
	if a.may(wanted, name) {
		return nil
	} else if group, ok := bytes.CutPrefix(name, []byte(record.RetryPrefix)); ok {
		return a.checkGroup(group)
	}
	return a.lacks("%v on topic %.255q", wanted, name)
}

func (a *Principal) checkGroup(name []byte) error {
	if a.mayConsumeAs(name) {
		return nil
	}
	return a.lacks("SUB on group %.255q", name)
}

func (a *Principal) lacks(format string, args ...any) error {
	return wire.Errorf(wire.NoPermission, "user %q needs "+format, append([]any{a.name}, args...)...)
}
