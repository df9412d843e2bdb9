package auth

import (
	"cmp"
	"crypto/hmac"
	"fmt"
	"net/netip"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/base/textfile"
)

// An ACL holds the rules of one file, which can be reloaded.
type ACL struct {
	path  string
	rules atomic.Pointer[rules]
	// rejectsPublic makes it an error if a white list is wider than any one owner's network.
	rejectsPublic bool
}

// Load reads a plain_acl.yml. With rejectsPublic, no white list may admit the public, now or at a reload.
func Load(path string, rejectsPublic bool) (*ACL, error) {
	a := &ACL{path: path, rejectsPublic: rejectsPublic}
	return a, a.Reload()
}

// Reload reads the file again, for every request from now on. After an error the old rules stay.
func (a *ACL) Reload() error {
	apply, err := a.Reread()
	if err == nil {
		apply()
	}
	return err
}

// Reread is a Reload that changes nothing until apply is called.
func (a *ACL) Reread() (apply func(), err error) {
	text, err := textfile.Read("--acl", a.path)
	if err != nil {
		return nil, err
	}
	fresh, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("--acl %s: %w", a.path, err)
	}
	if a.rejectsPublic && fresh.admitsPublic() {
		return nil, fmt.Errorf("--acl %s: a white list is wider than a /8 of IPv4 or a /16 of IPv6, so it admits strangers to the ports beyond loopback: "+
			"narrow it, or give --allow-anonymous", a.path)
	}
	return func() { a.rules.Store(fresh) }, nil
}

// AdmitsPublic reports whether a white list is wide enough to admit the public without a signature.
func (a *ACL) AdmitsPublic() bool { return a.rules.Load().admitsPublic() }

// ReplicaSecret returns the secret of a user who may be a replica, and nil for anybody else.
// A replica gets every message, so an admin who is held to a list cannot be one.
func (a *ACL) ReplicaSecret(user string) []byte {
	if p := a.rules.Load().accounts[user]; p != nil && p.isUnrestricted() {
		return p.secret
	}
	return nil
}

// Lookup returns the user that a caller says it is, which the caller has yet to prove.
func (a *ACL) Lookup(client netip.Addr, accessKey []byte) *Principal {
	r := a.rules.Load()
	if r.trusted.has(client) {
		return Root
	}
	return cmp.Or(r.accounts[string(accessKey)], nobody)
}

// Refresh returns what has become of a user who proved itself earlier. One that has been removed since, or has
// another secret, has no rights. User is nil for a caller that has proved nothing.
func (a *ACL) Refresh(user *Principal, client netip.Addr) *Principal {
	user = cmp.Or(user, nobody)
	if now := a.Lookup(client, []byte(user.name)); now == Root || hmac.Equal(now.secret, user.secret) {
		return now
	}
	return nobody
}
