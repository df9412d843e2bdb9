package topics

import "github.com/uringmq/uringmq/internal/storage/record"

// masked shows a Watcher the topics of a broker that lacks the permission to read or to write.
type masked struct {
	Watcher
	permission int
}

// mask leaves a group's topics writable, since consumers send some retries and dead letters as a producer would.
func (m masked) mask(name string) int {
	if record.IsGroupTopic(name) {
		return m.permission | PermWrite
	}
	return m.permission
}

func (m masked) SetTopics(configs map[string]Config) {
	shown := make(map[string]Config, len(configs))
	for name, config := range configs {
		config.Perm &= m.mask(name)
		shown[name] = config
	}
	m.Watcher.SetTopics(shown)
}

func (m masked) PutTopic(name string, config Config) {
	config.Perm &= m.mask(name)
	m.Watcher.PutTopic(name, config)
}
