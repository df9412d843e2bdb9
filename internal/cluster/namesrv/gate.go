package namesrv

import (
	"bytes"
	"net/netip"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/signature"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// Gate returns the server.Options.Gate that holds a name server's clients to an ACL.
func Gate(acl *auth.ACL) func(*server.Conn) func(*wire.Command) error {
	return func(conn *server.Conn) func(*wire.Command) error {
		verifier := signature.Verifier{ACL: acl, Client: conn.Remote.Addr()}
		return func(request *wire.Command) error {
			user, err := verifier.Verify(request)
			if err == nil {
				err = authorize(user, request)
			}
			if err != nil {
				err = wire.Errorf(wire.NoPermission, "%v", err)
				conn.LogRejection(request.Header, request.Fields, err)
			}
			return err
		}
	}
}

// VisibleTopics returns the Server.VisibleTopics that goes with Gate.
func VisibleTopics(acl *auth.ACL) func(netip.Addr, *wire.Command) func(topic string) bool {
	return func(client netip.Addr, request *wire.Command) func(string) bool {
		return acl.Lookup(client, request.Field(identity.FieldAccessKey)).MayList
	}
}

func authorize(user *auth.Principal, request *wire.Command) error {
	switch request.Code {
	case wire.GetRoute:
		// A topic without a right is rejected whether or not it exists, so that names cannot be guessed.
		name := request.Field("topic")
		if user.MayList(string(name)) || isSharedRoute(name) {
			return nil
		}
		return user.Allow(auth.Describe, name)
	case wire.GetClusterInfo, wire.GetSystemRoutes: // Every client must find clusters and brokers.
		return nil
	case wire.GetTopicList, wire.GetClusterTopics: // VisibleTopics filters these.
		return nil
	case wire.RegisterBroker, wire.UnregisterBroker, wire.RegisterTopic, wire.QueryDataVersion, wire.BrokerHeartbeat, wire.GetBrokerNodes,
		wire.DeleteRoute, wire.WipeWritePerm, wire.AddWritePerm, wire.GetKV, wire.PutKV, wire.DeleteKV, wire.GetNamesrvConfig, wire.UpdateNamesrvConfig:
		return user.Allow(auth.Administer, nil)
	}
	return signature.Unsupported(request.Code)
}

// isSharedRoute is true of the two routes that belong to no application: the one for new topics, and the one for replies.
func isSharedRoute(name []byte) bool {
	return string(name) == wire.AutoCreateTopic || bytes.HasSuffix(name, []byte("_REPLY_TOPIC")) && !bytes.HasPrefix(name, []byte("%"))
}
