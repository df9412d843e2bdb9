package brokerconf

import (
	"fmt"
	"slices"
	"strings"
)

// containerKeys are about the container itself. Its brokers inherit every other key of its file.
var containerKeys = []string{"brokerConfigPaths", "brokerContainerIP", "listenPort"}

// Load translates the file of one broker, or else the files that a container's file names in brokerConfigPaths.
// Given has the flags that are set already, which win. The error names every key that has a bad value, or whose
// promise cannot be kept.
func Load(path string, given map[string]string) ([]*Translation, error) {
	entries, err := readEntries(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	container := newConfFile(path, entries)
	paths := strings.FieldsFunc(container.text("brokerConfigPaths"), func(r rune) bool { return r == ':' })
	if len(paths) == 0 {
		broker, err := translateFile(newConfFile(path, entries), given)
		return []*Translation{broker}, err
	}
	var brokers []*Translation
	for _, brokerPath := range paths {
		own, err := readEntries(brokerPath)
		if err != nil {
			return nil, fmt.Errorf("cannot read %s, which brokerConfigPaths in %s names: %w", brokerPath, path, err)
		}
		broker, err := translateFile(newConfFile(brokerPath, inherit(own, entries)), given)
		if err != nil {
			return nil, err
		}
		brokers = append(brokers, broker)
	}
	brokers[0].Warnings = append(brokers[0].Warnings,
		"the container's own port is not opened: to add or remove a broker, change brokerConfigPaths in "+path+" and restart")
	return brokers, nil
}

// inherit adds the container's entries for the keys that a broker's own file lacks.
func inherit(own, container []entry) []entry {
	skipped := slices.Clone(containerKeys)
	for _, e := range own {
		if e.value != "" {
			skipped = append(skipped, e.key)
		}
	}
	return append(own, slices.DeleteFunc(slices.Clone(container), func(e entry) bool {
		return slices.ContainsFunc(skipped, func(key string) bool { return strings.EqualFold(key, e.key) })
	})...)
}
