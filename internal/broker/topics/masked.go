package topics

import (
	"sync"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// masked shows a Watcher the topics as far as the broker has the permission to read and to write them.
type masked struct {
	watcher Watcher
	// mu keeps a change of one topic from crossing a change of the permission.
	mu         sync.Mutex
	permission int
	sealed     bool
}

// SetPermission replaces Rules.Permission and Rules.Sealed, and tells the watcher of every topic again if that is a change.
func (r *Registry) SetPermission(permission int, sealed bool) {
	m := r.watcher
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.permission != permission || m.sealed != sealed {
		m.permission, m.sealed = permission, sealed
		m.showAll(r.Configs())
	}
}

// Mask returns a topic's settings as the watcher gets them.
func (r *Registry) Mask(name string, config Config) Config {
	r.watcher.mu.Lock()
	defer r.watcher.mu.Unlock()
	return r.watcher.mask(name, config)
}

// mask leaves a group's topics writable, since consumers send some retries and dead letters as a producer would.
func (m *masked) mask(name string, config Config) Config {
	switch {
	case ^m.permission&(PermRead|PermWrite) == 0:
	case record.IsGroupTopic(name) && !m.sealed:
		config.Perm &= m.permission | PermWrite
	default:
		config.Perm &= m.permission
	}
	return config
}

// showAll changes configs.
func (m *masked) showAll(configs map[string]Config) {
	for name, config := range configs {
		configs[name] = m.mask(name, config)
	}
	m.watcher.SetTopics(configs)
}

func (m *masked) SetTopics(configs map[string]Config) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.showAll(configs)
}

func (m *masked) PutTopic(name string, config Config) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watcher.PutTopic(name, m.mask(name, config))
}

func (m *masked) DropTopic(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watcher.DropTopic(name)
}
