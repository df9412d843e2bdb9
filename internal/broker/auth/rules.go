// Package auth has the users and rights of RocketMQ's plain_acl.yml. A front end finds out which
// user has made a request, and the broker asks that user's Principal whether the request is allowed.
package auth

// A right is a set of things that a user may do with a topic or a group.
type right uint8

const (
	pub right = 1 << iota
	sub
)

func (r right) String() string { return [...]string{"DENY", "PUB", "SUB", "PUB or SUB"}[r] }

// rules are one reading of the file. They never change.
type rules struct {
	trusted  addresses
	accounts map[string]*Principal
}

func (r *rules) admitsPublic() bool {
	for _, a := range r.accounts {
		if a.unsigned.isPublic() {
			return true
		}
	}
	return r.trusted.isPublic()
}

type rights struct {
	byName   map[string]right
	fallback right
}

func (r *rights) on(name []byte) right {
	if listed, ok := r.byName[string(name)]; ok {
		return listed
	}
	return r.fallback
}

// includeAll reports whether every name has the right.
func (r *rights) includeAll(wanted right) bool {
	for _, listed := range r.byName {
		if listed&wanted == 0 {
			return false
		}
	}
	return r.fallback&wanted != 0
}
