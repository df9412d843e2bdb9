package console

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
)

const (
	tokenLifetime = 12 * time.Hour
	// A token is its signature, its expiry in Unix seconds, and the user's name.
	atExpiry, atName = sha256.Size, sha256.Size + 8
)

var (
	errNeedsLogin = errors.New("sign in with an access key and its secret key")
	errWrongLogin = errors.New("the access key or the secret key is wrong")
)

// tokens stand in for a secret, so that the browser need not keep that. They are good for nothing but
// this process's console, and take no memory here. They are no cookies, which every port of the host would get.
//
// The ACL's white lists do not count, since a proxy's address can be on one.
type tokens struct {
	// acl is nil if everybody is auth.Root.
	acl *auth.ACL
	key []byte
}

func newTokens(acl *auth.ACL) tokens { return tokens{acl, []byte(rand.Text())} }

// issue exchanges HTTP Basic credentials for a token.
func (t tokens) issue(request *http.Request, now time.Time) (string, error) {
	if t.acl == nil {
		return "", nil
	}
	var login auth.Login
	login.User, login.Secret, _ = request.BasicAuth()
	user, err := t.acl.Authenticate(login)
	if err != nil {
		return "", errWrongLogin
	}
	claim := append(binary.BigEndian.AppendUint64(nil, uint64(now.Add(tokenLifetime).Unix())), user.Name()...)
	return base64.RawURLEncoding.EncodeToString(append(t.sign(claim, user), claim...)), nil
}

// sign covers the secret, so that a token ends when the account is removed or gets another.
func (t tokens) sign(claim []byte, user *auth.Principal) []byte {
	mac, secret := hmac.New(sha256.New, t.key), sha256.Sum256(user.Secret())
	mac.Write(secret[:])
	mac.Write(claim)
	return mac.Sum(nil)
}

// user returns the bearer of a request's token, with the rights that the ACL gives it now.
func (t tokens) user(request *http.Request, now time.Time) (*auth.Principal, error) {
	if t.acl == nil {
		return auth.Root, nil
	}
	token, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "))
	if err != nil || len(token) < atName {
		return nil, errNeedsLogin
	}
	user := t.acl.Lookup(netip.Addr{}, token[atName:])
	if !hmac.Equal(token[:atExpiry], t.sign(token[atExpiry:], user)) || now.Unix() >= int64(binary.BigEndian.Uint64(token[atExpiry:])) {
		return nil, errNeedsLogin
	}
	return user, nil
}

func (c *Console) login(w http.ResponseWriter, request *http.Request) {
	token, err := c.tokens.issue(request, time.Now())
	if err != nil {
		c.fail(w, request, nil, err)
		return
	}
	writeJSON(w, http.StatusOK, map[string]string{"token": token})
}
