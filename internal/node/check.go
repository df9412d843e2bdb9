package node

import (
	"cmp"
	"fmt"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// Check reports what is wrong with c, as far as that shows without opening a port or the store.
func (c Config) Check() error {
	c.OwnsProcess = false
	n := &node{Config: c}
	return cmp.Or(n.check(), store.CheckDir(c.Dir))
}

// check also completes the limits, and loads the guard.
func (n *node) check() error {
	if n.StopDelay < 0 {
		return fmt.Errorf("--stop-delay is %v: it cannot be negative", n.StopDelay)
	}
	exposed, err := resolvePorts(n.ports()...)
	if err != nil {
		return err
	}
	if err := cmp.Or(n.checkIdentity(), n.checkGRPC(), n.checkReplicas(), n.checkSecurity(), n.applyLimits()); err != nil {
		return err
	}
	n.guard, err = loadGuard(n.Security, exposed, n.Logger)
	return err
}
