package node

import "cmp"

// Check reports what is wrong with c, as far as that shows without opening a port or a file.
func (c Config) Check() error {
	c.OwnsProcess = false
	n := &node{Config: c}
	return cmp.Or(n.checkIdentity(), n.checkReplicas(), n.applyLimits())
}
