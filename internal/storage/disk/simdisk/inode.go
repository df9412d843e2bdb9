package simdisk

import (
	"maps"
	"math/rand/v2"
	"slices"
)

const sectorSize = 512

type sector = [sectorSize]byte

// An inode is a file or a directory, both as programs see it and as it would survive a power cut.
type inode struct {
	data []byte
	// durableSize and versions describe what a power cut may leave instead of
	// data. The first version of a sector is its durable one.
	durableSize int
	versions    map[int][]sector
	// forgotten holds the durable content of the sectors that a failed sync
	// dropped. They read as written until the cache is dropped.
	forgotten map[int]sector

	// flights are the writes in progress, oldest first.
	flights   []*flight
	lastWrite *flight

	entries, durableEntries map[string]*inode
	changes                 []change
}

// A change moves an inode from one name to another. Either may be empty.
type change struct {
	from, to string
	node     *inode
}

func newDirectory() *inode {
	return &inode{entries: map[string]*inode{}, durableEntries: map[string]*inode{}}
}

func newFile() *inode { return &inode{versions: map[int][]sector{}, forgotten: map[int]sector{}} }

func (c change) applyTo(entries map[string]*inode) {
	if entries[c.from] == c.node {
		delete(entries, c.from)
	}
	if c.to != "" {
		entries[c.to] = c.node
	}
}

func (n *inode) change(c change) {
	c.applyTo(n.entries)
	n.changes = append(n.changes, c)
}

func (n *inode) sector(i int) (s sector) {
	copy(s[:], n.data[min(i*sectorSize, len(n.data)):])
	return s
}

// touch remembers a sector's content before it changes.
func (n *inode) touch(i int) {
	if durable, ok := n.forgotten[i]; ok {
		delete(n.forgotten, i)
		n.versions[i] = []sector{durable}
		return
	}
	n.versions[i] = append(n.versions[i], n.sector(i))
}

// resize keeps the array, which mappings share, while it is large enough.
func (n *inode) resize(size int) {
	for i := size / sectorSize; size < len(n.data) && i*sectorSize < len(n.data); i++ {
		n.touch(i)
	}
	if size < len(n.data) {
		clear(n.data[size:])
	}
	n.data = slices.Grow(n.data, max(0, size-len(n.data)))[:size]
}

// write asks keep for each sector whether to change it.
func (n *inode) write(b []byte, offset int, keep func(offset int) bool) {
	for len(b) > 0 {
		size := min(len(b), sectorSize-offset%sectorSize)
		if keep(offset) {
			n.resize(max(len(n.data), offset+size))
			n.touch(offset / sectorSize)
			copy(n.data[offset:], b[:size])
		}
		b, offset = b[size:], offset+size
	}
}

// syncRange is RWF_DSYNC, which like fdatasync covers the length that is needed to read the range.
func (n *inode) syncRange(offset, size int) {
	n.durableSize = max(n.durableSize, offset+size)
	for i := offset / sectorSize; i*sectorSize < offset+size; i++ {
		delete(n.versions, i)
	}
}

func (n *inode) sync() {
	clear(n.versions)
	n.durableSize = len(n.data)
	if n.entries != nil {
		n.durableEntries, n.changes = maps.Clone(n.entries), nil
	}
}

func (n *inode) syncTree() {
	n.sync()
	for _, child := range n.entries {
		child.syncTree()
	}
}

// forget does what Linux does when write-back fails: it marks pages clean that
// never reached the device, so that the next sync succeeds without them.
func (n *inode) forget(random *rand.Rand) {
	for _, i := range slices.Sorted(maps.Keys(n.versions)) {
		if random.IntN(2) == 0 {
			n.forgotten[i] = n.versions[i][0]
			delete(n.versions, i)
		}
	}
}

func (n *inode) dropCache() {
	for i, durable := range n.forgotten {
		copy(n.data[min(i*sectorSize, len(n.data)):], durable[:])
	}
	clear(n.forgotten)
}

// A cut decides what survives one power cut.
type cut struct {
	*rand.Rand
	// keep is the chance that an unsynced sector or change survives. With
	// inRuns, that is decided for long runs of sectors at a time.
	keep      float64
	inRuns    bool
	survivors map[*inode]*inode
}

func newCut(random *rand.Rand) *cut {
	return &cut{
		Rand: random, keep: []float64{0, 0.3, 0.5, 0.5, 0.9, 0.99}[random.IntN(6)], inRuns: random.IntN(2) == 0,
		survivors: map[*inode]*inode{},
	}
}

func (c *cut) keeps() bool { return c.Float64() < c.keep }

func (c *cut) survivor(n *inode) *inode {
	if s := c.survivors[n]; s != nil {
		return s
	}
	s := newFile()
	if n.entries == nil {
		s.data = c.survivingData(n)
	} else {
		s = newDirectory()
		entries := maps.Clone(n.durableEntries)
		for _, change := range n.changes {
			if c.keeps() {
				change.applyTo(entries)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			s.entries[name] = c.survivor(entries[name])
		}
	}
	s.sync()
	c.survivors[n] = s
	return s
}

func (c *cut) survivingData(n *inode) []byte {
	size := n.durableSize
	if c.keeps() {
		size = len(n.data)
	}
	data := make([]byte, size)
	copy(data, n.data)
	for i, durable := range n.forgotten {
		copy(data[min(i*sectorSize, size):], durable[:])
	}
	keeps := c.keeps()
	for _, i := range slices.Sorted(maps.Keys(n.versions)) {
		if !c.inRuns || c.IntN(256) == 0 {
			keeps = c.keeps()
		}
		if versions := n.versions[i]; !keeps {
			copy(data[min(i*sectorSize, size):], versions[c.IntN(len(versions))*c.IntN(2)][:])
		}
	}
	return data
}
