package grpc

import (
	"crypto/hmac"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
)

var (
	errUnsigned = errs.Unauthorized.Errorf("the call has no access key: this server needs an access key and its secret key")
	// The key is not repeated: one that is unknown may be a secret in the wrong place.
	errSignature = errs.Unauthorized.Errorf("the access key is unknown, or its secret key is wrong")
	errDateTime  = errs.Unauthorized.Errorf("the header %s is not a date and a time", api.HeaderDateTime)
)

// dateTime matches what clients sign. Its age says nothing, since most write local time and call it UTC. Its form is
// checked so that the signature of a Remoting request, which is made alike from other text, cannot pass for this one.
var dateTime = regexp.MustCompile(`^\d{4}-?\d\d-?\d\dT[\d:.]{6,20}(Z|[+-][\d:]{2,5})?$`)

// authenticate returns the user who makes the call, under the ACL as it is now.
func (r *call) authenticate() (*auth.Principal, error) {
	acl, from := r.settings.ACL, r.conn.Remote.Addr()
	if acl == nil {
		return auth.Root, nil
	}
	key, signature := parseAuthorization(r.rpc.Header(api.HeaderAuthorization))
	user, signed := acl.Lookup(from, []byte(key)), r.rpc.Header(api.HeaderDateTime)
	switch {
	case user.IsTrustedFrom(from):
		return user, nil
	case key == "":
		return nil, errUnsigned
	case !dateTime.MatchString(signed):
		return nil, errDateTime
	case !hmac.Equal(signature, api.Sign(user.Secret(), signed)) || !user.Exists():
		return nil, errSignature
	}
	return user, nil
}

// parseAuthorization reads "MQv2-HMAC-SHA1 Credential=KEY, SignedHeaders=x-mq-date-time, Signature=HEX".
func parseAuthorization(header string) (key string, signature []byte) {
	fields, ok := strings.CutPrefix(header, api.SignatureScheme+" ")
	if !ok {
		return "", nil
	}
	for field := range strings.SplitSeq(fields, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(field), "="); name {
		case "Credential":
			key, _, _ = strings.Cut(value, "/") // Go and C++ add a region and a service.
		case "Signature":
			if decoded, err := hex.DecodeString(value); err == nil {
				signature = decoded
			}
		}
	}
	return key, signature
}
