package simdisk

import (
	"maps"
	"path"
	"slices"
)

// Damage calls change with the contents of each file in dir, in order. Whatever it changes is durable at once.
func (d *Device) Damage(dir string, change func(name string, data []byte)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	parent := (&Process{device: d}).find(path.Clean(dir))
	if parent == nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(parent.entries)) {
		change(name, parent.entries[name].data)
	}
}

// Snapshot returns another device with what a power cut would leave of this one now.
func (d *Device) Snapshot(seed uint64) *Device {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &Device{seed: seed, root: newCut(d.random(Call{Op: "snapshot"}, seed)).survivor(d.root)}
}
