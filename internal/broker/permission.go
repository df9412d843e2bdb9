package broker

import (
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/broker/drain"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/topics"
)

// permission is what the broker lets clients do: the setting, less what a drain takes away.
type permission struct {
	// inForce is all that a request reads.
	inForce atomic.Int32

	// mu is never held across I/O, so a reload does not wait for the disk.
	mu      sync.Mutex
	setting int
	phase   drain.Phase

	// sealed refuses the sends to retry and dead-letter topics too. Those hold sealing for reading, and a change needs both locks.
	sealing sync.RWMutex
	sealed  bool
}

func (p *permission) allows(bit int32) bool { return p.inForce.Load()&bit != 0 }

// inRoutes loses the right to write a grace period before requests do.
func (p *permission) inRoutes() int {
	if p.phase != drain.Serving {
		return p.setting &^ topics.PermWrite
	}
	return p.setting
}

func (p *permission) set(setting int, phase drain.Phase) {
	p.setting, p.phase = setting, phase
	if phase == drain.Refusing {
		setting &^= topics.PermWrite
	}
	p.inForce.Store(int32(setting))
}

// Permission returns the one by which requests are admitted now.
func (b *Broker) Permission() int { return int(b.permission.inForce.Load()) }

// SetPermission replaces Config.Permission, for requests and in the routes.
func (b *Broker) SetPermission(setting int) {
	p := &b.permission
	p.mu.Lock()
	defer p.mu.Unlock()
	p.set(setting, p.phase)
	b.topics.SetPermission(p.inRoutes(), p.sealed)
}

// RoutePerm returns the permission that the routes show for a topic with these settings.
func (t Topics) RoutePerm(name string, config topics.Config) int {
	return t.topics.Mask(name, config).Perm
}

func (s *state) setPhase(phase drain.Phase) {
	p := &s.permission
	p.mu.Lock()
	defer p.mu.Unlock()
	p.set(p.setting, phase)
	s.topics.SetPermission(p.inRoutes(), p.sealed)
}

// setSealed returns once the sends that were admitted before it are submitted.
func (s *state) setSealed(sealed bool) {
	p := &s.permission
	p.sealing.Lock()
	defer p.sealing.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sealed = sealed
	s.topics.SetPermission(p.inRoutes(), p.sealed)
}

func (s *state) errNotWritable(topic []byte) error {
	s.permission.mu.Lock()
	phase := s.permission.phase
	s.permission.mu.Unlock()
	why := "see its --permission"
	if phase == drain.Refusing {
		why = "it is being drained (uringmq drain)"
	}
	return errs.Forbidden.Errorf("broker %s is not writable, so topic %.255q takes no message there: %s", s.config.Name, string(topic), why)
}
