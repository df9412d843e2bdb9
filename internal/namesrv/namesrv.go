// Package namesrv is the built-in name server, which tells clients where a topic's queues are.
package namesrv

import (
	"encoding/json"
	"net/netip"

	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/server"
	"github.com/uringmq/uringmq/internal/topics"
)

// A Server knows the one broker in its own process.
type Server struct {
	Cluster, BrokerName string
	BrokerAddress       netip.AddrPort
	Topics              *topics.Registry
}

// Open starts a session on a connection.
func (s *Server) Open(conn *server.Conn) server.Session { return &session{Server: s, conn: conn} }

type session struct {
	*Server
	conn *server.Conn
}

func (*session) Drained() {}
func (*session) Close()   {}

func (s *session) Handle(request *remoting.Command) {
	body, err := s.route(request)
	if err != nil {
		s.conn.Write(server.AppendError(nil, request.Header, err))
	} else if !request.IsOneWay() {
		w := remoting.Begin(nil, request.Response(remoting.Success), "")
		s.conn.Write(w.EndWith(body))
	}
}

func (s *session) route(request *remoting.Command) ([]byte, error) {
	if request.Code != remoting.GetRoute {
		return nil, remoting.Errorf(remoting.UnknownRequest, "the name server does not support request code %d", request.Code)
	}
	topic := request.Field("topic")
	config, ok := s.Topics.Config(topic)
	if !ok {
		return nil, remoting.Errorf(remoting.NoTopic, "no route for topic %q: it does not exist", topic)
	}
	address := s.BrokerAddress
	if address.Addr().IsUnspecified() {
		// The broker listens everywhere, so also where this client reached us.
		address = netip.AddrPortFrom(s.conn.Local.Addr(), address.Port())
	}
	return json.Marshal(remoting.Route{
		Brokers: []remoting.BrokerData{{Cluster: s.Cluster, Name: s.BrokerName, Addresses: map[int64]string{0: address.String()}}},
		Queues: []remoting.QueueData{{
			Broker: s.BrokerName, ReadQueues: config.ReadQueues, WriteQueues: config.WriteQueues, Perm: config.Perm, SysFlag: config.SysFlag,
		}},
	})
}
