package flush

import "github.com/uringmq/uringmq/internal/base/choice"

// Mode says when an append is acknowledged.
type Mode string

// The modes.
const (
	// Sync acknowledges an append once it is committed, and so durable.
	Sync Mode = "sync"
	// Each is Sync without the group commit: every append has a write and an fsync to itself.
	Each Mode = "each"
	// Async acknowledges it once it is written. It then survives the process, but not a power cut.
	Async Mode = "async"
	// Memory acknowledges it once it is in a write buffer.
	Memory Mode = "memory"
)

// Modes lists the modes, safest first.
var Modes = []Mode{Sync, Each, Async, Memory}

// ParseMode reads a mode's name, in any letter case.
func ParseMode(name string) (Mode, error) { return choice.Parse("flush mode", name, Modes...) }

// Durable reports whether the mode acknowledges only what is durable.
func (m Mode) Durable() bool { return m == Sync || m == Each }
