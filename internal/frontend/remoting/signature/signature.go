// Package signature finds out which user has signed a Remoting request. What that user may do is the broker's question.
package signature

import (
	"bytes"
	"crypto/hmac"
	"net/netip"
	"slices"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// version493 is the ordinal of RocketMQ's release 4.9.3.
const version493 = 399

var (
	errUnsigned = errs.Unauthorized.Errorf("the request has no AccessKey: this server needs an access key and its secret key")
	// The key is not repeated: one that is unknown may be a secret in the wrong place.
	errSignature = errs.Unauthorized.Errorf("the access key is unknown, or its secret key is wrong")
	errAmbiguous = errs.Unauthorized.Errorf("the request has a field twice, with different values")
)

// A Verifier checks the requests of one connection, in that connection's goroutine.
type Verifier struct {
	// ACL is nil if everybody may do everything.
	ACL    *auth.ACL
	Client netip.Addr

	// signer has the secret of user, who made the last request.
	user   *auth.Principal
	signer *identity.Signer
	fields []wire.Field
}

// Verify returns the user who made a request.
func (v *Verifier) Verify(request *wire.Command) (*auth.Principal, error) {
	if v.ACL == nil {
		return auth.Root, nil
	}
	key := request.Field(identity.FieldAccessKey)
	user := v.ACL.Lookup(v.Client, key)
	switch {
	case user == auth.Root:
		return user, nil
	case len(key) == 0:
		return nil, errUnsigned
	case user != v.user:
		v.user, v.signer = user, identity.NewSigner(user.Secret())
	}
	v.fields = append(v.fields[:0], request.Fields...)
	defer clear(v.fields) // They would keep the frame alive.
	fields, ok := distinct(v.fields)
	if !ok {
		return nil, errAmbiguous
	}
	if user.IsTrustedFrom(v.Client) || v.isSigned(request, fields) && user.Exists() {
		return user, nil
	}
	return nil, errSignature
}

// distinct sorts the fields and drops repeats, which Java 5 writes in a signed binary header. It fails if a repeat has another value.
func distinct(fields []wire.Field) (_ []wire.Field, ok bool) {
	identity.SortFields(fields)
	ok = true
	fields = slices.CompactFunc(fields, func(a, b wire.Field) bool {
		repeated := bytes.Equal(a.Name, b.Name)
		ok = ok && (!repeated || bytes.Equal(a.Value, b.Value))
		return repeated
	})
	return fields, ok
}

func (v *Verifier) isSigned(request *wire.Command, fields []wire.Field) bool {
	signature := request.Field(identity.FieldSignature)
	if hmac.Equal(signature, v.signer.Sign(fields, request.Body)) {
		return true
	}
	// Some clients add a field after they have signed.
	fewer := slices.DeleteFunc(fields, func(f wire.Field) bool {
		return string(f.Name) == "SecurityToken" && request.FromGo || string(f.Name) == "_UNIQUE_KEY_QUERY" && request.Version <= version493
	})
	return len(fewer) < len(fields) && hmac.Equal(signature, v.signer.Sign(fewer, request.Body))
}

// Unsupported is the response to a signed request whose code the server does not know, so that no right could allow it.
func Unsupported(code int) error {
	return errs.Unauthorized.Errorf("request code %d is denied to everybody, since this server does not support it", code)
}
