package server

import (
	"time"

	"github.com/uringmq/uringmq/internal/remoting"
)

// Limits bound what clients can make servers hold.
type Limits struct {
	MaxConnections int
	MaxFrameSize   int
	IdleTimeout    time.Duration
}

// DefaultLimits has RocketMQ's frame size and idle time. Clients send a heartbeat every 30 s.
var DefaultLimits = Limits{MaxConnections: 10_000, MaxFrameSize: remoting.MaxFrameSize, IdleTimeout: 120 * time.Second}
