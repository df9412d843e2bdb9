package namesrv

import (
	"cmp"
	"encoding/json"
	"hash/crc32"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

const (
	// maxNodeTimeout is RocketMQ's default. A node may ask for less.
	maxNodeTimeout = 120 * time.Second
	// orderNamespace has the layouts of order topics, which Apache's brokers read when they register.
	orderNamespace = "ORDER_TOPIC_CONFIG"
)

// handleBroker handles the requests that brokers make.
func (s *session) handleBroker(args *wire.Args, w *wire.Builder) ([]byte, error) {
	if args.Code == wire.RegisterTopic {
		return nil, s.registerTopic(args)
	}
	cluster, name := boundedText(args, "clusterName"), boundedText(args, "brokerName")
	if args.Code == wire.GetBrokerNodes && args.Err == nil {
		return json.Marshal(map[string]wire.BrokerData{"brokerMemberGroup": s.nodesOf(cluster, name, s.conn.Local.Addr())})
	}
	address := boundedText(args, "brokerAddr")
	if args.Err != nil {
		return nil, args.Err
	}
	switch args.Code {
	case wire.RegisterBroker:
		return s.registerBroker(args, w, wire.Registration{Cluster: cluster, Broker: name, Node: wire.Node{Address: address}})
	case wire.UnregisterBroker:
		s.unregister(name, address)
	case wire.BrokerHeartbeat:
		s.touch(name, address)
	case wire.QueryDataVersion:
		var theirs wire.DataVersion
		if err := json.Unmarshal(args.Body, &theirs); err != nil {
			return nil, wire.Errorf(wire.BadParameter, "the body is not a data version: %v", err)
		}
		ours, known := s.touch(name, address)
		w.Text("changed", strconv.FormatBool(!known || ours != theirs))
		if known {
			return json.Marshal(ours)
		}
	}
	return nil, nil
}

func (s *session) registerBroker(args *wire.Args, w *wire.Builder, r wire.Registration) ([]byte, error) {
	r.ID, r.ReplicaAddress = args.Int("brokerId", 64), string(args.Field("haServerAddr"))
	sum, timeoutMillis := args.IntOr("bodyCrc32", 32, 0), args.IntOr("heartbeatTimeoutMillis", 64, maxNodeTimeout.Milliseconds())
	// Apache's brokers write IPv6 addresses without brackets, so net.SplitHostPort will not do.
	colon := strings.LastIndexByte(r.Address, ':')
	_, portErr := strconv.ParseUint(r.Address[colon+1:], 10, 16)
	switch {
	case args.Err != nil:
		return nil, args.Err
	case r.ID < 0 || timeoutMillis <= 0:
		return nil, wire.Errorf(wire.BadParameter, "brokerId cannot be negative, and heartbeatTimeoutMillis must be positive")
	case colon < 1 || portErr != nil:
		return nil, wire.Errorf(wire.BadParameter, "brokerAddr is %q, not host:port", r.Address)
	case sum != 0 && sum != int64(crc32.ChecksumIEEE(args.Body)&math.MaxInt32):
		return nil, wire.Errorf(wire.SystemError, "the body does not match bodyCrc32")
	}
	r.Topics = map[string]wire.RegisteredTopic{}
	if err := json.Unmarshal(args.Body, &r); err != nil || r.Topics == nil {
		return nil, wire.Errorf(wire.BadParameter,
			"the body is not a table of topics in JSON (compressedRegister and static topics are not supported): %v", err)
	}
	store := string(args.Field(wire.FieldStore))
	err := cmp.Or(checkLength("haServerAddr", r.ReplicaAddress), checkLength(wire.FieldStore, store))
	for topic := range r.Topics {
		err = cmp.Or(err, checkLength("a topic's name", topic))
	}
	if err != nil {
		return nil, err
	}
	s.registered = true
	e := registration{
		Registration: r, source: &s.source, store: store, allTopics: args.Is(wire.FieldAllTopics, "true"), part: string(args.Field(wire.FieldPart)),
		timeout: time.Duration(min(timeoutMillis, maxNodeTimeout.Milliseconds())) * time.Millisecond,
	}
	outcome, err := s.register(e)
	if err != nil {
		return nil, err
	}
	if e.isUringmq() {
		w.Text(wire.FieldInSync, strconv.FormatBool(outcome.inSync))
	}
	if outcome.unrouted != nil {
		if !e.isUringmq() { // Apache's brokers read only the code
			return nil, outcome.unrouted
		}
		w.Text(wire.FieldUnrouted, outcome.unrouted.Error())
	}
	if master := outcome.master; master.Address != "" {
		w.Text("masterAddr", reachable(master.Address, s.conn.Local.Addr()))
		w.Text("haServerAddr", master.ReplicaAddress)
	}
	if rival := s.popRival(r.Broker, r.ID); rival != "" {
		w.Text(wire.FieldRival, rival)
	}
	return s.values.list(orderNamespace), nil
}

// registerTopic serves Apache's brokers that have enableSingleTopicRegister.
func (s *session) registerTopic(args *wire.Args) error {
	topic := boundedText(args, "topic")
	var route struct {
		Queues []wire.QueueData `json:"queueDatas"`
	}
	if err := json.Unmarshal(args.Body, &route); err != nil {
		return wire.Errorf(wire.BadParameter, "the body is not a route: %v", err)
	}
	for i := 0; i < len(route.Queues) && args.Err == nil; i++ {
		args.Err = s.putQueues(topic, route.Queues[i])
	}
	return args.Err
}

// boundedText returns a field that must be there, and that the table may keep.
func boundedText(args *wire.Args, field string) string {
	text := args.Text(field)
	args.Err = cmp.Or(args.Err, checkLength(field, text))
	return text
}

func checkLength(what, text string) error {
	if len(text) > record.MaxNameLength {
		return wire.Errorf(wire.BadParameter, "%s has %d bytes, more than the limit of %d", what, len(text), record.MaxNameLength)
	}
	return nil
}
