package node

// Limits bound what clients can make the node hold.
type Limits struct{}

func defaultLimits() Limits { return Limits{} }

func (*node) applyLimits() error { return nil }
