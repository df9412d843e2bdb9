package node

import "context"

// Security says who may connect, and how the node proves who it is.
type Security struct{}

type guard struct{}

func (n *node) secure(context.Context) (stop func(), err error) { return func() { _ = n.guard }, nil }
