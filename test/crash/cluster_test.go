package crash

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/storage/clock/clocktest"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/segment"
)

var (
	clusterFaults = flag.Int("faults", defaultCrashes/10, "how many faults to give clusters of three nodes, at least")
	verbose       = flag.Bool("node-logs", false, "show what the nodes of a cluster log")
)

const faultsPerCluster = 12

var noFaults = simdisk.Faults{Latency: 10 * latency}

func TestClusters(t *testing.T) {
	counts, required := tally{}, requiredEvents(*clusterFaults)
	// Rare events come by chance, so the simulation goes on for them, up to three times as long.
	lacksAny := func() bool { return slices.ContainsFunc(required, func(name string) bool { return counts[name] == 0 }) }
	for seed := *firstSeed; counts["faults"] < *clusterFaults || counts["faults"] < 3**clusterFaults && lacksAny(); seed++ {
		deterministically(t, seed, func(t *testing.T) { runCluster(t, seed, counts) })
	}
	counts.log(t)
	counts.require(t, required...)
}

// requiredEvents returns what a simulation of that many faults must have produced. A replay of one seed needs nothing.
func requiredEvents(faults int) (names []string) {
	if faults >= 50 {
		names = append(names, "elections", "acknowledged", "timers acknowledged", "under-replicated sends", "tails dropped", "nodes wiped")
	}
	if faults >= 200 {
		names = append(names, harms...)
		names = append(names, "damage repaired", "old messages read again", "fresh starts behind retention", "changes of segment size", "masters set back")
		names = append(names, "acks replicated", "leaders that took over leases", "timers recalled")
	}
	if faults >= 5000 {
		names = append(names, "holes copied", "reads that waited for a replica")
	}
	return names
}

// A cluster is three hosts, the network between them, and all that their clients were told.
type cluster struct {
	*rand.Rand
	t    *testing.T
	seed uint64
	// fixed makes the first host a synchronous master, and the others its slaves.
	fixed      bool
	options    store.Options
	network    *network
	etcd       fakeEtcd
	hosts      []*host
	over       <-chan struct{}
	background sync.WaitGroup
	// spared keeps its data, and behind are the hosts whose directories were last set back.
	spared *host
	behind []*host
	// mayLose allows damage of which no sound copy is left.
	mayLose bool
	counts  store.DamageCounts

	mu    sync.Mutex
	tally tally
	truth truth
	// idle stops the producers.
	idle bool
}

type host struct {
	name          string
	device        *simdisk.Device
	life          *life
	errorsAtStart int
	backups       []*simdisk.Device
}

// A life is one run of a host's process.
type life struct {
	*cluster
	name    string
	process *simdisk.Process
	random  *rand.Rand
	stop    context.CancelFunc
	ended   chan struct{}
	store   atomic.Pointer[store.Store]
}

func (c *cluster) fail(format string, args ...any) {
	c.t.Helper()
	c.t.Errorf("%s\nreplay with: go test ./test/crash -run TestClusters -seed %d -faults 1 -node-logs", fmt.Sprintf(format, args...), c.seed)
}

func (c *cluster) minInSync() int {
	if c.fixed {
		return 1 + int(c.seed/4%2)
	}
	return 2
}

func (c *cluster) count(what string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tally[what]++
}

func (c *cluster) setIdle(idle bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = idle
}

// leader returns the host that etcd names, or else the master.
func (c *cluster) leader() *host {
	name := c.etcd.status().state.Leader.Address
	return c.hosts[max(slices.IndexFunc(c.hosts, func(h *host) bool { return h.name == name }), 0)]
}

func newCluster(t *testing.T, seed uint64, counts tally) (c *cluster, end func()) {
	over := make(chan struct{})
	c = &cluster{Rand: rand.New(rand.NewPCG(seed, 1)), t: t, seed: seed, fixed: seed%4 == 0, network: newNetwork(), over: over, tally: counts, truth: newTruth()}
	c.options = store.Options{SegmentSize: 64 << 10, RetentionSize: []int64{0, 768 << 10}[c.IntN(2)], BufferSize: 1, CheckpointBytes: 100 << 10, TimerRunSize: 20, ReadCacheSize: 1 << 20, Clock: clocktest.New()}
	c.etcd.changed = make(chan struct{})
	for _, name := range []string{"a", "b", "c"} {
		c.hosts = append(c.hosts, &host{name: name})
		c.replaceDisk(c.hosts[len(c.hosts)-1])
	}
	c.options.ScrubRate, c.options.ScrubPause, c.options.Damage = 4<<20, 6*time.Second, &c.counts
	c.spared, c.mayLose = c.hosts[c.IntN(3)], seed%3 == 1
	return c, func() {
		for _, h := range c.hosts {
			c.crash(h, false)
		}
		close(over)
		c.background.Wait()
		counts["damage repaired"] += int(c.counts.Repaired.Load())
	}
}

func runCluster(t *testing.T, seed uint64, counts tally) {
	c, end := newCluster(t, seed, counts)
	defer end()
	c.heal()
	for i := range faultsPerCluster {
		if i%4 == 1 {
			c.backUp()
		}
		time.Sleep(time.Duration(c.Int64N(int64([]time.Duration{50 * time.Millisecond, time.Second, 5 * time.Second}[c.IntN(3)]))))
		if c.IntN(2) == 0 {
			c.heal()
			time.Sleep(time.Duration(c.Int64N(int64(3 * time.Second))))
		}
		// Each cluster meets these three for certain, and the others by chance.
		switch i {
		case int(seed % 5):
			c.cutOffLeader()
		case 5 + int(seed%5):
			c.harmOnceHealthy("nodes wiped")
		case faultsPerCluster - 1:
			c.harmOnceHealthy(c.lastHarm())
		default:
			c.strike()
		}
	}
	c.checkEnd()
	if t.Failed() {
		t.FailNow()
	}
}

func (c *cluster) replaceDisk(h *host) {
	h.device = simdisk.New(c.Uint64())
	p := h.device.Boot()
	if err := errors.Join(p.MkdirAll(storeDir), p.SyncDir("/")); err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) start(h *host) {
	ctx, stop := context.WithCancel(context.Background())
	l := &life{cluster: c, name: h.name, process: h.device.Boot(), random: rand.New(rand.NewPCG(c.Uint64(), 2)), stop: stop, ended: make(chan struct{})}
	options, device, errorsBefore := c.options, h.device, h.device.Counts().Errors
	options.Logger = slog.New(slog.DiscardHandler)
	if *verbose {
		options.Logger = slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("host", h.name)
	}
	if c.IntN(8) == 0 && c.options.RetentionSize == 0 {
		options.SegmentSize *= 2
	}
	if c.seed%3 == 0 { // each life of each node has its own
		options.Compression = segment.Compressions[c.IntN(len(segment.Compressions))]
	}
	m := &replica.Member{
		Address: h.name, Listener: c.network.listen(h.name), Service: l, Logger: options.Logger,
		Dial: func(ctx context.Context, to string) (net.Conn, error) {
			if l.process.Dead() {
				return nil, net.ErrClosed
			}
			return c.network.dial(ctx, l.name, to)
		},
		Open: func(part store.Replication) (*store.Store, error) {
			l.noteRealignment(part.Realign)
			options.Replication, options.Disk = part, l.process.Disk()
			s, err := store.Open(storeDir, options)
			l.store.Store(s)
			return s, err
		},
	}
	h.life = l
	go func() {
		defer close(l.ended)
		var err error
		switch {
		case !c.fixed:
			err = m.RunElected(ctx, etcdClient{l}, 2)
		case h == c.hosts[0]:
			err = m.RunMaster(ctx, true, c.minInSync())
		default:
			err = m.RunSlave(ctx, func(bool) string { return c.hosts[0].name })
		}
		if err != nil && (strings.Contains(err.Error(), "refused") || !l.process.Dead() && device.Counts().Errors == errorsBefore) {
			c.fail("%s stopped: %v", l.name, err)
		}
	}()
}

func (l *life) noteRealignment(r *store.Realignment) {
	switch {
	case r == nil:
	case r.Hole != nil:
		l.count("holes copied")
	case r.SegmentSize > 0:
		l.count("changes of segment size")
	case r.Origin == nil:
		l.count("tails dropped")
	case r.End > 0:
		l.count("fresh starts behind retention")
	}
}

func (c *cluster) crash(h *host, powerCut bool) {
	if h.life != nil {
		h.life.process.Kill()
		c.network.listeners[h.name].close()
		c.network.reset(h.name, powerCut)
		h.life.stop()
		<-h.life.ended
	}
	h.life = nil
	if powerCut {
		h.device.PowerCut()
	}
}

// heal repairs the network and the disks, and starts whatever has stopped.
func (c *cluster) heal() { c.healBut(nil) }

func (c *cluster) healBut(stopped *host) {
	c.network.change(func() {
		clear(c.network.cut)
		clear(c.network.delay)
	})
	for _, h := range c.hosts {
		if h.life != nil && h.device.Counts().Errors > h.errorsAtStart {
			c.crash(h, false)
		}
		h.device.SetFaults(noFaults)
		if h.life == nil && h != stopped {
			h.errorsAtStart = h.device.Counts().Errors
			c.start(h)
		}
	}
}

// cutOffLeader leaves the leader with batches that nobody else has, and gives the others the time to go on without it.
func (c *cluster) cutOffLeader() {
	c.count("faults")
	c.heal()
	time.Sleep(5 * time.Second)
	leader := c.leader().name
	c.network.change(func() {
		for _, name := range []string{"a", "b", "c", etcdHost} {
			c.network.cut[route{leader, name}], c.network.cut[route{name, leader}] = true, true
		}
	})
	time.Sleep(3 * time.Second)
}

// lastHarm favours the harms that only few clusters can meet.
func (c *cluster) lastHarm() string {
	switch {
	case c.fixed && c.minInSync() == 2:
		return "masters restored before their slaves start"
	case c.mayLose:
		return "blocks zeroed everywhere"
	}
	return harms[c.IntN(len(harms))]
}

func (c *cluster) harmOnceHealthy(kind string) {
	c.count("faults")
	c.heal()
	time.Sleep(3 * time.Second)
	c.harm(kind, c.hosts[c.IntN(3)])
}

// strike gives one fault, more often than not to the leader.
func (c *cluster) strike() {
	state, h := c.etcd.status().state, c.hosts[c.IntN(3)]
	for _, leader := range c.hosts {
		if (leader.name == state.Leader.Address || c.fixed && leader == c.hosts[0]) && c.IntN(2) == 0 {
			h = leader
		}
	}
	other, kind := []string{"a", "b", "c", etcdHost}[c.IntN(4)], c.IntN(10)
	c.count("faults")
	if c.IntN(2) == 0 && c.harm(harms[c.IntN(len(harms))], h) {
		return
	}
	c.network.change(func() {
		for _, name := range []string{"a", "b", "c", etcdHost} {
			switch out, in := (route{h.name, name}), (route{name, h.name}); {
			case kind == 0, kind == 1 && name == other:
				c.network.cut[out], c.network.cut[in] = true, true
			case kind == 2 && name != etcdHost, kind == 3 && name == other:
				c.network.cut[[]route{out, in}[c.IntN(2)]] = true
			case kind == 4:
				c.network.delay[[]route{out, in}[c.IntN(2)]] = time.Duration(c.Int64N(int64(1200 * time.Millisecond)))
			}
		}
	})
	switch kind {
	case 5:
		c.network.reset(h.name, false)
	case 6:
		c.crash(h, c.IntN(2) == 0)
	case 7:
		for _, h := range c.hosts[:1+c.IntN(3)] {
			c.crash(h, true)
		}
	case 8:
		if h.life != nil {
			h.life.stop()
			<-h.life.ended
			c.crash(h, false)
		}
	case 9:
		h.device.SetFaults(simdisk.Faults{Latency: 10 * latency, Stall: 0.05, StallTime: 4 * time.Second, Error: []float64{0, 0.01}[c.IntN(2)]})
	}
}
