package node

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"github.com/uringmq/uringmq/internal/broker/dedup"
	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	minMemory = 128 << 20
	// The default counts allow one connection, and one parked pull, for so much memory. Each takes a quarter or a third of it.
	memoryPerConnection = 64 << 10
	memoryPerParkedPull = 32 << 10
	// crypto/tls never shrinks a connection's buffers: about 40 KiB for a busy client, and three times that at worst.
	memoryPerTLSConnection = 384 << 10
	maxParkedPulls         = 1 << 16
	// maxBudgetMemory is plenty for the buffers of a thousand busy connections.
	maxBudgetMemory = 1 << 30
	// derivedMemory is the most that the queues, the index and the timers keep in Go's heap.
	derivedMemory = 96 << 20
)

// Limits bound what clients can make the node hold. A count that is 0, here or
// in the broker's MaxParkedPulls, follows from Memory.
type Limits struct {
	server.Limits
	// Memory is the node's whole budget. With 0 it follows from the host.
	Memory       int64
	ColdReadRate int64
	// OwnsProcess lets the node set Go's memory limit.
	OwnsProcess bool
	// maxGRPCConnections is their part of MaxConnections.
	maxGRPCConnections int
}

func defaultLimits() Limits {
	limits := Limits{Limits: server.DefaultLimits, ColdReadRate: 1 << 30}
	limits.MaxConnections = 0
	return limits
}

// complete checks the limits, and fills in those that follow from the host or from Memory.
func (l *Limits) complete(security Security, logger *slog.Logger) error {
	switch {
	case l.Memory != 0 && l.Memory < minMemory:
		return fmt.Errorf("--memory is %d bytes: it must be at least 128MiB", l.Memory)
	case l.MaxConnections < 0:
		return fmt.Errorf("--max-connections is %d: it cannot be negative", l.MaxConnections)
	case l.MaxFrameSize < server.MinFrameSize || l.MaxFrameSize > wire.MaxFrameSize:
		return fmt.Errorf("--max-frame-size is %d bytes: it must be from 64KiB to 16MiB", l.MaxFrameSize)
	case l.IdleTimeout < time.Millisecond:
		return fmt.Errorf("--idle-timeout is %v: it must be 1ms or more", l.IdleTimeout)
	}
	l.Memory = cmp.Or(l.Memory, HostMemory())
	if l.Memory < minMemory {
		logger.Warn("there is less memory than the 128 MiB that a server needs under load", "bytes", l.Memory)
		l.Memory = minMemory
	}
	perConnection := int64(memoryPerConnection)
	if security.Identity.Cert != "" {
		perConnection = memoryPerTLSConnection
	}
	// One of gRPC takes as much as one with TLS, for its goroutines, its buffers and its first calls.
	l.maxGRPCConnections = cmp.Or(l.MaxConnections, min(int(l.Memory/memoryPerTLSConnection), budget.DefaultOptions.MaxConnections))
	l.MaxConnections = cmp.Or(l.MaxConnections, min(int(l.Memory/perConnection), budget.DefaultOptions.MaxConnections))
	return nil
}

// newBudget returns the connections' share of the memory.
func (l *Limits) newBudget() *budget.Budget {
	return budget.New(l.Options, min(l.Memory/4, maxBudgetMemory))
}

// limitHeap returns what is left for Go's heap beside the kernel's eighth and other bytes, and makes that Go's memory limit.
func (l *Limits) limitHeap(other int64) int64 {
	heap := l.Memory - l.Memory/8 - other
	if l.OwnsProcess && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(heap)
	}
	return heap
}

// applyLimits checks the limits, and divides the memory.
func (n *node) applyLimits() error {
	if err := n.complete(n.Security, n.Logger); err != nil {
		return err
	}
	n.MaxParkedPulls = cmp.Or(n.MaxParkedPulls, min(int(n.Memory/memoryPerParkedPull), maxParkedPulls))
	if err := n.Policy.Check(); err != nil {
		return err
	}
	n.Store.Memory, n.Store.ColdReadRate = min(max(n.Memory/4, store.MinMemory), store.DefaultMemory), n.ColdReadRate
	n.server.Limits, n.server.Budget = n.Limits.Limits, n.newBudget()
	heap := n.limitHeap(n.Store.Memory) // the store's buffers are mostly outside the heap
	spare := heap - n.server.Budget.Memory - derivedMemory
	if n.DedupWindow > 0 {
		spare -= dedup.Memory
	}
	// State leaves a third of that, since the collector runs all the time unless it has room beyond what is live.
	n.StateMemory = max(n.Memory*3/16, spare*2/3)
	return nil
}
