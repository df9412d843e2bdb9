package auth

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// Clients' versions, as ordinals of RocketMQ's releases.
const (
	version493 = 399
	version500 = 413
)

var (
	errUnsigned = wire.Errorf(wire.NoPermission, "the request has no AccessKey: this server needs an access key and its secret key")
	// The key is not repeated: one that is unknown may be a secret in the wrong place.
	errSignature = wire.Errorf(wire.NoPermission, "the access key is unknown, or its secret key is wrong")
	errAmbiguous = wire.Errorf(wire.NoPermission, "the request has a field twice, with different values")
)

// nobody's secret is tried for an unknown key, which then takes as long to refuse as a known one.
var nobody = &Principal{secret: []byte(rand.Text())}

// A gate checks the requests of one connection, in its goroutine.
type gate struct {
	*Guard
	conn  *server.Conn
	needs map[int]need

	// applied are the rules by which isTrusted was decided.
	applied   *rules
	isTrusted bool
	// user made the last request, and signer has its secret.
	user   *Principal
	signer *identity.Signer
	fields []wire.Field

	// producer is the account of the last heartbeat that named a producer group. Other goroutines read it.
	producer atomic.Pointer[Principal]
	clientID string
}

func (g *gate) check(request *wire.Command) error {
	if current := g.rules.Load(); current != g.applied {
		g.applied, g.isTrusted = current, current.trusted.has(g.conn.Remote.Addr())
	}
	err := g.authenticate(request)
	if err == nil {
		if need := g.needs[request.Code]; need != nil {
			err = need(g, request)
		} else {
			err = wire.Errorf(wire.NoPermission, "request code %d is denied to everybody, since this server does not support it", request.Code)
		}
	}
	if err != nil {
		g.refuse(request, err)
	}
	return err
}

// authenticate sets the user. It also leaves each field one value, however a handler looks for it.
func (g *gate) authenticate(request *wire.Command) error {
	if g.isTrusted {
		g.user = trusted
		return nil
	}
	key := request.Field(identity.FieldAccessKey)
	if len(key) == 0 {
		return errUnsigned
	}
	user := g.applied.accounts[string(key)]
	if user == nil {
		user = nobody
	}
	if user != g.user {
		g.user, g.signer = user, identity.NewSigner(user.secret)
	}
	g.fields = append(g.fields[:0], request.Fields...)
	defer clear(g.fields) // or they would keep the frame
	identity.SortFields(g.fields)
	// In a binary header that is signed, Java 5 writes most fields twice.
	ambiguous := false
	fields := slices.CompactFunc(g.fields, func(a, b wire.Field) bool {
		repeated := bytes.Equal(a.Name, b.Name)
		ambiguous = ambiguous || repeated && !bytes.Equal(a.Value, b.Value)
		return repeated
	})
	if ambiguous {
		return errAmbiguous
	}
	if user.unsigned.has(g.conn.Remote.Addr()) || g.isSigned(request, fields) && user != nobody {
		return nil
	}
	return errSignature
}

func (g *gate) isSigned(request *wire.Command, fields []wire.Field) bool {
	signature := request.Field(identity.FieldSignature)
	if hmac.Equal(signature, g.signer.Sign(fields, request.Body)) {
		return true
	}
	// Some clients add a field after they have signed.
	fewer := slices.DeleteFunc(fields, func(f wire.Field) bool {
		return string(f.Name) == "SecurityToken" && request.FromGo || string(f.Name) == "_UNIQUE_KEY_QUERY" && request.Version <= version493
	})
	return len(fewer) < len(fields) && hmac.Equal(signature, g.signer.Sign(fewer, request.Body))
}

// refuse logs a refusal.
func (g *gate) refuse(request *wire.Command, err error) {
	if !errors.Is(err, store.ErrNotFound) { // a transaction is often ended twice
		g.conn.LogRefusal(request.Header, request.Fields, err)
	}
	if request.Code == wire.QueryConsumerOffset && request.LosesMessagesByError() {
		g.conn.Hangup() // which spares it the wait for an answer that the server withholds
	}
}

// mayPublish reports whether the connection's producer may still write to a topic.
func (g *gate) mayPublish(topic []byte) bool {
	current, then := g.rules.Load(), g.producer.Load()
	if current.trusted.has(g.conn.Remote.Addr()) {
		return true
	} else if then == nil {
		return false
	}
	now := current.accounts[then.name]
	return now != nil && hmac.Equal(now.secret, then.secret) && now.may(pub, topic)
}
