package topics

import "encoding/json"

// The memory of a topic that has taken messages, with its meters and its route, and of each of its parts.
const (
	Cost          = 3328
	QueueCost     = 512
	attributeCost = 96
	// plainSettings is the room for settings that Cost includes.
	plainSettings = 128
)

// costOf counts the settings twice: the store has their text, and the registry their values.
func costOf(name string, queues, settingsSize int, config Config) int64 {
	return int64(Cost + 2*len(name) + queues*QueueCost + 2*max(settingsSize-plainSettings, 0) + len(config.Attributes)*attributeCost)
}

// growth is how much more memory a topic, which may be nil, takes with new settings.
func growth(old *Topic, name string, config Config) int64 {
	settings, _ := json.Marshal(config) // A Config has nothing that JSON cannot spell.
	queues, settingsSize := max(config.ReadQueues, config.WriteQueues), len(settings)
	if old == nil {
		return costOf(name, queues, settingsSize, config)
	}
	return costOf(name, max(queues, len(old.Queues())), settingsSize, config) - old.cost
}
