// Package namesrv is the name server: a table of brokers and their topics,
// from which it tells clients where a topic's queues are.
//
// The table is in memory only, and brokers fill it again after a restart. A node stays in it
// while its connection is open and it keeps registering. Each id of a broker name has one node:
// the first to register, unless another has a higher term. Only replicas of one store share a name.
package namesrv

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"

	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxResponseBytes leaves a frame room for its header.
const maxResponseBytes = wire.MaxFrameSize - 1<<10

// A Server responds to clients from what brokers have registered.
type Server struct {
	table
	values values
	// VisibleTopics, if it is set before the first Open, says which topics a listing may name.
	VisibleTopics func(client netip.Addr, request *wire.Command) func(topic string) bool
}

// New returns a name server that knows no broker.
func New(logger *slog.Logger) *Server {
	return &Server{table: table{logger: logger, brokers: map[string]*broker{}}, values: values{byNamespace: map[string]map[string]string{}}}
}

// LimitMemory bounds the routes and the values. It must come before the first Open or Local.
func (s *Server) LimitMemory(routes, values *quota.Quota) { s.memory, s.values.memory = routes, values }

// Route is for the broker in this process. It has no brokers if the topic is unknown.
func (s *Server) Route(topic string) wire.Route { return s.route(topic, netip.IPv4Unspecified()) }

// Brokers counts the broker names.
func (s *Server) Brokers() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.brokers)
}

// Open starts a session on a connection.
func (s *Server) Open(conn *server.Conn) server.Session { return &session{Server: s, conn: conn} }

type session struct {
	*Server
	conn   *server.Conn
	source source
	// registered spares the table a search when a mere client leaves.
	registered bool
}

func (*session) Drained() {}

func (s *session) Close() {
	if s.registered {
		s.remove("its connection has closed", func(_ *broker, n *node) bool { return n.source == &s.source })
	}
}

func (s *session) Handle(request *wire.Command) {
	w := wire.Begin(nil, request.Response(wire.Success), "")
	body, err := s.handle(&wire.Args{Command: request}, &w)
	if len(body) > maxResponseBytes {
		err = wire.Errorf(wire.SystemError, "the response has %d bytes, more than a frame holds", len(body))
	}
	if err == nil && !request.IsOneWay() {
		var memory budget.Reservation
		if memory, err = s.conn.Memory.ReserveOutput(len(body)); err == nil {
			s.conn.Write(w.EndWith(body))
			memory.Release()
		}
	}
	if err != nil {
		s.logError(request, err)
		s.conn.Write(server.AppendError(nil, request.Header, err))
	}
}

func (s *session) visibleTopicList(request *wire.Command) wire.TopicList {
	list := s.topicList(string(request.Field("cluster")))
	if s.VisibleTopics != nil {
		isVisible := s.VisibleTopics(s.conn.Remote.Addr(), request)
		list.Topics = slices.DeleteFunc(list.Topics, func(topic string) bool { return !isVisible(topic) })
	}
	return list
}

// handle adds the response's fields to w, and returns its body.
func (s *session) handle(args *wire.Args, w *wire.Builder) ([]byte, error) {
	local := s.conn.Local.Addr()
	switch args.Code {
	case wire.GetRoute:
		topic := string(args.Field("topic"))
		if route := s.route(topic, local); route.Brokers != nil {
			return json.Marshal(route)
		}
		return nil, wire.Errorf(wire.NoTopic, "no route for topic %q: it does not exist", topic)
	case wire.GetClusterInfo:
		return json.Marshal(s.clusterInfo(local))
	case wire.GetTopicList, wire.GetClusterTopics:
		turn, err := s.conn.Memory.ReserveListing()
		if err != nil {
			return nil, err
		}
		defer turn.Release()
		return json.Marshal(s.visibleTopicList(args.Command))
	case wire.GetSystemRoutes:
		return json.Marshal(s.systemTopics(local))
	case wire.DeleteRoute:
		if topic := args.Text("topic"); args.Err == nil {
			return nil, s.deleteRoute(string(args.Field("clusterName")), topic)
		}
	case wire.RegisterBroker, wire.UnregisterBroker, wire.RegisterTopic, wire.QueryDataVersion, wire.BrokerHeartbeat, wire.GetBrokerNodes:
		return s.handleBroker(args, w)
	case wire.WipeWritePerm:
		w.Int("wipeTopicCount", int64(s.setReadOnly(args.Text("brokerName"), true)))
	case wire.AddWritePerm:
		w.Int("addTopicCount", int64(s.setReadOnly(args.Text("brokerName"), false)))
	case wire.PutKV, wire.GetKV, wire.DeleteKV:
		return nil, s.values.handle(args, w)
	case wire.GetNamesrvConfig:
		return s.settings(), nil
	case wire.UpdateNamesrvConfig:
		return nil, wire.ErrRemoteConfig
	default:
		return nil, wire.Errorf(wire.UnknownRequest, "the name server does not support request code %d", args.Code)
	}
	return nil, args.Err
}

// settings are in the form of RocketMQ's namesrv.conf. Routes carry no layout of an order topic, and no slave acts as a master.
func (s *session) settings() []byte {
	return fmt.Appendf(nil, "listenPort=%d\norderMessageEnable=false\nsupportActingMaster=false\nenableControllerInNamesrv=false\n"+
		"enableAllTopicList=true\nenableTopicList=true\nclusterTest=false\n", s.conn.Local.Port())
}

func (s *session) logError(request *wire.Command, err error) {
	if response, ok := errors.AsType[*wire.Error](err); ok {
		if response.Code == wire.NotFound || response.Code == wire.NoTopic && s.isExpectedMiss(request.Field("topic")) {
			return
		}
	}
	s.conn.LogRejection(request.Header, request.Fields, err)
}

// isExpectedMiss reports whether clients routinely ask for a route that does not exist yet: that of a group's topic,
// of the undecided transactions, of the template for new topics, and any route while that template exists.
func (s *session) isExpectedMiss(topic []byte) bool {
	if record.IsGroupTopic(topic) || string(topic) == store.UndecidedTopic || string(topic) == wire.AutoCreateTopic {
		return true
	}
	return s.route(wire.AutoCreateTopic, s.conn.Local.Addr()).Brokers != nil
}
