package topics

// masked shows a Watcher the topics of a broker that lacks the permission to read or to write.
type masked struct {
	Watcher
	permission int
}

func (m masked) SetTopics(configs map[string]Config) {
	shown := make(map[string]Config, len(configs))
	for name, config := range configs {
		config.Perm &= m.permission
		shown[name] = config
	}
	m.Watcher.SetTopics(shown)
}

func (m masked) PutTopic(name string, config Config) {
	config.Perm &= m.permission
	m.Watcher.PutTopic(name, config)
}
