package node

import (
	"cmp"
	"fmt"
	"net"

	"github.com/uringmq/uringmq/internal/store"
)

// Check reports what is wrong with c, as far as that shows without opening a port or the store.
func (c Config) Check() error {
	c.OwnsProcess = false
	n := &node{Config: c}
	if err := cmp.Or(n.check(), store.CheckDir(c.Dir)); err != nil {
		return err
	}
	_, err := loadGuard(c.Security, nil, c.Logger)
	return err
}

// check also completes the limits.
func (n *node) check() error {
	if n.StopDelay < 0 {
		return fmt.Errorf("--stop-delay is %v: it cannot be negative", n.StopDelay)
	}
	for flag, address := range map[string]string{"listen": n.Listen, "namesrv-listen": n.NamesrvListen, "http-listen": n.HTTPListen, "replica-listen": n.ReplicaListen} {
		if _, err := net.ResolveTCPAddr("tcp", address); err != nil {
			return fmt.Errorf("cannot listen on %q, which --%s names: %w", address, flag, err)
		}
	}
	return cmp.Or(n.checkIdentity(), n.checkReplicas(), n.checkSecurity(), n.applyLimits())
}
