package crash

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/segment"
)

// These faults destroy data. One host of each cluster is spared them, and they strike only
// while that one has all that clients were told of, so a good copy always exists. The
// exception is a block that is zeroed everywhere, which may cost its own messages.

// harms are the counts that show that each kind of fault has struck.
var harms = []string{"bits flipped", "blocks zeroed", "blocks zeroed everywhere", "nodes wiped", "directories restored", "etcd rolled back", "etcd emptied",
	"two directories restored", "masters restored before their slaves start"}

func (c *cluster) harm(kind string, h *host) (struck bool) {
	if h == c.spared {
		h = c.hosts[(slices.Index(c.hosts, h)+1+c.IntN(2))%3]
	}
	if !c.sparedHasAll() || c.countBehind(nil) > 1 {
		return false
	}
	switch kind {
	case "bits flipped":
		struck = c.damage(h, func(data []byte, at int) { data[at] ^= 1 << c.IntN(8) })
	case "blocks zeroed":
		struck = c.damage(h, func(data []byte, at int) { clear(data[at&^(disk.BlockSize-1):][:disk.BlockSize]) })
	case "blocks zeroed everywhere":
		struck = c.zeroEverywhere()
	case "nodes wiped":
		struck = c.setBack(h, func() { c.replaceDisk(h) })
	case "directories restored":
		struck = len(h.backups) > 0 && c.setBack(h, func() { c.restore(h) })
	case "etcd rolled back":
		struck = c.restoreEtcd(false)
	case "etcd emptied":
		struck = c.restoreEtcd(true)
	case "two directories restored", "masters restored before their slaves start":
		if c.fixed {
			kind, struck = "masters restored before their slaves start", c.restoreMasterAlone()
		} else {
			kind, struck = "two directories restored", c.restoreTwo()
		}
	}
	if struck {
		c.count(kind)
		if *verbose {
			c.t.Logf("%v: %s (%s)", time.Now().UTC(), kind, h.name)
		}
	}
	return struck
}

func (c *cluster) toldEnd() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.truth.logEnd
}

// holds reports whether a host is running with a whole log up to an offset.
func (h *host) holds(offset int64) bool {
	if h.life == nil || h.life.store.Load() == nil {
		return false
	}
	end, _ := h.life.store.Load().Replication().Durable()
	return end >= offset && h.life.store.Load().Replication().IsWhole()
}

func (c *cluster) sparedHasAll() bool {
	listed := slices.ContainsFunc(c.etcd.status().newest.InSync, func(n replica.Node) bool { return n.Address == c.spared.name })
	return (c.fixed || listed) && c.toldEnd() > 0 && c.spared.holds(c.toldEnd())
}

// damage changes a host's log somewhere below what clients were told of. A running host may be restarted, with or without its checkpoint.
func (c *cluster) damage(h *host, change func(data []byte, at int)) bool {
	// Damage to the last batches looks like a torn write, which is another host's turn to be set back.
	const margin = 24 << 10
	type file struct {
		data []byte
		end  int
	}
	var files []file
	told := c.toldEnd() - margin
	h.device.Damage(storeDir+"/"+segment.DirName, func(name string, data []byte) {
		start, ok := disk.ParseNumberedName(name)
		if !ok || start >= told || len(data) <= segment.HeaderSize {
			return
		}
		size, span := binary.BigEndian.Uint64(data[48:]), int64(binary.BigEndian.Uint64(data[56:]))
		end := len(data)
		for end > 0 && data[end-1] == 0 {
			end--
		}
		if size == uint64(span) {
			end = min(end, int(disk.AlignDown(told-start)))
		} else if start+span > told { // where a log offset lies in a compressed file is not known here
			end = 0
		}
		if end > segment.HeaderSize && span > 0 {
			files = append(files, file{data, end})
		}
	})
	if len(files) == 0 || !h.holds(told+margin) && h.life != nil {
		return false
	}
	f := files[len(files)-1-c.IntN(len(files))*c.IntN(2)]
	at := segment.HeaderSize + c.IntN(f.end-segment.HeaderSize)
	if c.IntN(16) == 0 {
		at = c.IntN(64)
	}
	change(f.data, at)
	c.maybeReplay(h)
	return true
}

func (c *cluster) maybeReplay(h *host) {
	if c.IntN(2) == 0 {
		return
	}
	c.crash(h, c.IntN(2) == 0)
	if c.IntN(2) == 0 {
		h.device.SetFaults(noFaults)
		if err := h.device.Boot().RemoveAll(storeDir + "/checkpoint"); err != nil {
			c.t.Fatal(err)
		}
	}
}

// zeroEverywhere is for clusters with plain segments and no timers, where a block's messages are known.
func (c *cluster) zeroEverywhere() bool {
	end := c.toldEnd() - 64<<10
	if !c.mayLose || end <= 0 || slices.ContainsFunc(c.hosts, func(h *host) bool { return !h.holds(c.toldEnd()) }) {
		return false
	}
	block := disk.AlignDown(end - c.Int64N(min(end, 256<<10)) - 1)
	c.mu.Lock()
	c.truth.doomed = append(c.truth.doomed, segment.Range{From: block, To: block + disk.BlockSize})
	c.mu.Unlock()
	for _, h := range c.hosts {
		h.device.Damage(storeDir+"/"+segment.DirName, func(name string, data []byte) {
			if start, ok := disk.ParseNumberedName(name); ok && start < block && block < start+int64(len(data)) {
				clear(data[block-start:][:disk.BlockSize])
			}
		})
		c.maybeReplay(h)
	}
	return true
}

// setBack gives a host an empty or an older directory, once the one before it has caught up again.
func (c *cluster) setBack(h *host, replace func()) bool {
	if c.countBehind(h) > 0 {
		return false
	}
	c.crash(h, true)
	replace()
	c.behind = []*host{h}
	if c.fixed && h == c.hosts[0] {
		c.count("masters set back")
		if c.minInSync() == 1 { // it goes on alone unless a slave calls within its first seconds
			c.healBut(h)
			time.Sleep(5 * time.Second)
			c.heal()
			time.Sleep(5 * time.Second)
		}
	}
	return true
}

// countBehind counts the hosts that were set back and have not caught up, but for one.
func (c *cluster) countBehind(except *host) int {
	c.behind = slices.DeleteFunc(c.behind, func(h *host) bool { return h.holds(c.toldEnd()) })
	return len(slices.DeleteFunc(slices.Clone(c.behind), func(h *host) bool { return h == except }))
}

func (c *cluster) restore(h *host) { h.device = h.backups[c.IntN(len(h.backups))].Snapshot(c.Uint64()) }

// restoreMasterAlone starts a master on an older directory, beside a slave that has fallen behind.
// The slave that has everything comes later.
func (c *cluster) restoreMasterAlone() bool {
	master := c.hosts[0]
	if c.minInSync() == 1 || c.spared == master || len(master.backups) == 0 {
		return false
	}
	c.heal()
	time.Sleep(5 * time.Second)
	c.crash(c.unspared()[1], true)
	time.Sleep(3 * time.Second)
	if !c.sparedHasAll() || !c.setBack(master, func() { c.restore(master) }) {
		return false
	}
	c.startWithoutSpared()
	return true
}

// restoreTwo gives two nodes older directories at once, and starts them while the third is down.
func (c *cluster) restoreTwo() bool {
	// Nothing can reveal a restore that loses only the last second, so the set first makes progress.
	c.heal()
	time.Sleep(5 * time.Second)
	before := c.toldEnd()
	time.Sleep(time.Second)
	progressed := c.toldEnd() > before
	time.Sleep(2 * time.Second)
	if !progressed || !c.sparedHasAll() || len(c.spared.backups) == 0 {
		return false
	}
	c.behind = c.unspared()
	for _, h := range c.hosts {
		c.crash(h, true)
	}
	for _, h := range c.behind {
		c.restore(h)
	}
	c.startWithoutSpared()
	return true
}

func (c *cluster) unspared() []*host {
	return slices.DeleteFunc(slices.Clone(c.hosts), func(h *host) bool { return h == c.spared })
}

func (c *cluster) startWithoutSpared() {
	c.crash(c.spared, true)
	c.healBut(c.spared)
	time.Sleep(8 * time.Second)
}

func (c *cluster) restoreEtcd(empty bool) bool {
	if c.fixed || len(c.etcd.status().newest.InSync) < 2 {
		return false
	}
	c.etcd.restore(func(written []replica.State) replica.State {
		if empty {
			return replica.State{}
		}
		// Most writes only move the committed position, so it picks among those that change the set.
		changes := slices.CompactFunc(slices.Clone(written), func(a, b replica.State) bool { return a.Term == b.Term && slices.Equal(a.InSync, b.InSync) })
		if c.IntN(4) == 0 {
			changes = written
		}
		return changes[c.IntN(len(changes))]
	})
	return true
}

func (c *cluster) backUp() {
	for _, h := range c.hosts {
		h.backups = append(h.backups, h.device.Snapshot(c.Uint64()))
	}
}
