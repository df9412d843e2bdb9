package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/netip"
)

// ErrUnknownUser means that a caller over HTTP has not proved who it is.
var ErrUnknownUser = errors.New("give an access key and its secret key, as the user and password of HTTP Basic authentication")

// A Login is a caller over HTTP, with what it gave for Basic authentication.
type Login struct {
	Client       netip.Addr
	User, Secret string
}

// Allow returns an error unless the caller proves to be a user who may do the action.
func (a *ACL) Allow(l Login, action Action) error {
	user, err := a.Authenticate(l)
	if err != nil {
		return err
	}
	return user.Allow(action, nil)
}

// Authenticate returns the user that the caller proves to be.
func (a *ACL) Authenticate(l Login) (*Principal, error) {
	user := a.Lookup(l.Client, []byte(l.User))
	// Hashes have one length, so the time taken does not give away the secret's.
	given, wanted := sha256.Sum256([]byte(l.Secret)), sha256.Sum256(user.secret)
	isProved := subtle.ConstantTimeCompare(given[:], wanted[:]) == 1 && user.Exists()
	if !isProved && !user.IsTrustedFrom(l.Client) {
		return nil, ErrUnknownUser
	}
	return user, nil
}
