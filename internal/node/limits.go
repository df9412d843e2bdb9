package node

import (
	"cmp"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/uringmq/uringmq/internal/broker/dedup"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	minMemory = 128 << 20
	// A connection and a parked pull each take a quarter or a third of these.
	memoryPerConnection = 64 << 10
	memoryPerParkedPull = 32 << 10
	// crypto/tls never shrinks a connection's buffers: about 40 KiB for a busy client, and three times that at worst.
	memoryPerTLSConnection = 384 << 10
	maxParkedPulls         = 1 << 16
	// maxLentMemory is plenty for the buffers of a thousand busy connections.
	maxLentMemory = 1 << 30
	// viewsMemory is the most that the queues, the index and the timers keep in Go's heap.
	viewsMemory = 96 << 20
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
}

func defaultLimits() Limits {
	limits := Limits{Limits: server.DefaultLimits, ColdReadRate: 1 << 30}
	limits.MaxConnections = 0
	return limits
}

// hostMemory is the cgroup's limit. Without one, it leaves half of the machine to the page cache and to others.
func hostMemory() int64 {
	machine, _ := memlimit.FromSystem() // 0 if unknown
	if limit, err := memlimit.FromCgroup(); err == nil && limit < machine {
		return int64(limit)
	}
	return int64(machine / 2)
}

// defaultMaxConnections counts what each connection takes outside the pools of the budget.
func defaultMaxConnections(memory int64, security Security) int {
	each := int64(memoryPerConnection)
	if security.Identity.Cert != "" {
		each = memoryPerTLSConnection
	}
	return min(int(memory/each), server.DefaultLimits.MaxConnections)
}

// applyLimits checks the limits, and divides the memory.
func (n *node) applyLimits() error {
	switch {
	case n.Memory != 0 && n.Memory < minMemory:
		return fmt.Errorf("--memory is %d bytes: the broker needs at least 128MiB", n.Memory)
	case n.MaxConnections < 0:
		return fmt.Errorf("--max-connections is %d: it cannot be negative", n.MaxConnections)
	case n.MaxFrameSize < server.MinFrameSize || n.MaxFrameSize > wire.MaxFrameSize:
		return fmt.Errorf("--max-frame-size is %d bytes: it must be from 64KiB to 16MiB", n.MaxFrameSize)
	case n.IdleTimeout < time.Millisecond:
		return fmt.Errorf("--idle-timeout is %v: it must be 1ms or more", n.IdleTimeout)
	}
	if n.Memory == 0 {
		if n.Memory = hostMemory(); n.Memory < minMemory {
			n.Logger.Warn("there is less memory than the 128 MiB that the broker needs under load", "bytes", n.Memory)
			n.Memory = minMemory
		}
	}
	n.MaxConnections = cmp.Or(n.MaxConnections, defaultMaxConnections(n.Memory, n.Security))
	n.MaxParkedPulls = cmp.Or(n.MaxParkedPulls, min(int(n.Memory/memoryPerParkedPull), maxParkedPulls))
	if err := n.Policy.Check(); err != nil {
		return err
	}
	n.Store.Memory, n.Store.ColdReadRate = min(max(n.Memory/4, store.MinMemory), store.DefaultMemory), n.ColdReadRate
	n.door.Budget = server.NewBudget(n.Limits.Limits, min(n.Memory/4, maxLentMemory))
	// The store's buffers are mostly outside Go's heap, and an eighth is left to the kernel.
	heap := n.Memory - n.Store.Memory - n.Memory/8
	spare := heap - min(n.Memory/4, maxLentMemory) - viewsMemory
	if n.DedupWindow > 0 {
		spare -= dedup.Memory
	}
	// The collector runs all the time unless it has room beyond what is live.
	n.StateMemory = max(n.Memory*3/16, spare*2/3)
	if n.OwnsProcess && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(heap)
	}
	return nil
}
