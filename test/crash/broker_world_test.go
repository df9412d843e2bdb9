package crash

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/storage/clock/clocktest"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// brokerShare is how many of the store's crashes -crashes counts for one of the broker's.
const brokerShare = 4

// TestBrokerCrashes crashes a broker that is at work, and checks after each recovery that all it has acknowledged holds.
func TestBrokerCrashes(t *testing.T) {
	counts := tally{}
	for seed := *firstSeed; brokerShare*counts["crashes"] < *crashes; seed++ {
		deterministically(t, seed, func(t *testing.T) { newBrokerWorld(t, seed, counts).run() })
	}
	counts.log(t)
	if *crashes < defaultCrashes {
		return // A replay is too short to reach everything.
	}
	counts.require(t,
		"power cuts", "kills", "crashes in recovery", "unacknowledged messages lost", "batches", "timers", "duplicates",
		"commits", "rollbacks", "checks", "transactions given up", "verdicts after giving up", "transactions resumed",
		"retries", "dead letters", "offsets committed", "resets", "stale offsets after a reset", "topics deleted", "groups deleted",
		"timers recalled", "recalls that came too late",
		"messages received", "messages received again", "messages received again after a crash", "messages received in order", "receives beside more consumers than queues",
		"acks", "stale handles", "invisible times changed", "messages released", "resets of POP groups", "dead letters by POP", "dead letters after the last attempt")
}

// A brokerWorld is one device, and the lives of a broker on it.
type brokerWorld struct {
	*rand.Rand
	t      *testing.T
	ctx    context.Context
	seed   uint64
	counts tally

	device  *simdisk.Device
	host    *clocktest.Host
	options store.Options
	config  broker.Config
	model   *brokerModel
	// popGroups is empty in most worlds.
	popGroups []*popModel
	// lives counts the starts.
	lives int

	// These last for one life.
	process *simdisk.Process
	broker  *broker.Broker
	session *broker.Session
	client  *brokerClient
	stop    func()
	// inFlight are the writes that nobody has waited for yet, oldest first.
	inFlight []brokerWrite
}

type brokerWrite struct {
	receipt      broker.Receipt
	acknowledged func()
}

func newBrokerWorld(t *testing.T, seed uint64, counts tally) *brokerWorld {
	w := &brokerWorld{
		Rand: rand.New(rand.NewPCG(seed, 1)), t: t, ctx: t.Context(), seed: seed, counts: counts,
		device: simdisk.New(seed), host: clocktest.New(), model: newBrokerModel(), stop: func() {},
	}
	w.options = store.Options{Flush: flush.Sync, SegmentSize: 64 << 10, BufferSize: 1, CheckpointBytes: oneOf[int64](w, 16<<10, 10<<20), Clock: w.host}
	if seed%4 == 0 {
		w.options.Flush = flush.Async
	}
	w.config = broker.Config{
		Cluster: "c", Name: "b", Features: broker.DefaultFeatures(), Routes: noRoutes{}, Meters: new(stats.Meters), Logger: slog.New(slog.DiscardHandler),
	}
	w.config.Transactions = transactions.Config{Timeout: time.Second, Interval: 3 * time.Second, MaxChecks: 2}
	w.config.MaxParkedPulls = 16
	if seed%3 == 0 {
		w.config.DedupWindow = 24 * time.Hour
	}
	return w
}

func oneOf[T any](w *brokerWorld, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *brokerWorld) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *brokerWorld) fail(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("%s\nflush %s\nreplay with: go test ./test/crash -run TestBrokerCrashes -seed %d -crashes 1", fmt.Sprintf(format, args...), w.options.Flush, w.seed)
}

// succeeded lets an operation fail only if the process has crashed.
func (w *brokerWorld) succeeded(err error) bool {
	w.t.Helper()
	if err != nil && !w.process.Dead() {
		w.fail("%v", err)
	}
	return err == nil
}

func (w *brokerWorld) run() {
	defer func() { w.stop() }()
	w.process = w.device.Boot()
	w.succeeded(errors.Join(w.process.MkdirAll(storeDir), w.process.SyncDir("/")))
	w.start(0)
	for _, topic := range lastingTopics {
		w.putTopic(topic)
	}
	for _, group := range lastingGroups {
		w.putGroup(group)
	}
	if w.seed%5 < 2 {
		w.putPopGroups()
	}
	w.awaitAll()
	for range crashesPerWorld {
		w.work()
		w.crash()
		for !w.start(oneOf(w, 0, 0, 0, 1+w.IntN(70))) {
			w.counts["crashes in recovery"]++
			w.crash()
		}
		w.checkRecovery()
		w.repeatResets()
	}
	// Whatever has survived all the crashes must enter its queue, once.
	w.decideAll()
	time.Sleep(time.Minute)
	w.checkRecovery()
	for _, g := range w.popGroups {
		w.drain(g)
	}
}

// start reports whether the broker has recovered. The process is killed in its nth call to the device, unless n is 0.
func (w *brokerWorld) start(n int) bool {
	w.device.SetFaults(simdisk.Faults{Latency: latency})
	w.process, w.inFlight = w.device.Boot(), nil
	w.lives++
	w.process.KillAfter(n, func(simdisk.Call) {})
	w.options.Disk = w.process.Disk()
	process := w.process
	s, err := store.Open(storeDir, w.options)
	if !w.succeeded(err) {
		return false
	}
	w.stop = func() {
		process.Kill()
		_ = s.Close() // The device rejects all that it tries.
	}
	w.broker, err = broker.New(w.ctx, s, w.config)
	process.KillAfter(0, nil)
	if !w.succeeded(err) || process.Dead() {
		return false
	}
	w.serve()
	return true
}

// serve starts the broker's background work, and connects the client.
func (w *brokerWorld) serve() {
	ctx, cancel := context.WithCancel(w.ctx)
	b, closeStore, stopped := w.broker, w.stop, make(chan struct{})
	go func() {
		defer close(stopped)
		_ = b.Run(ctx) // After the crash it cannot save the offsets.
	}()
	w.client = &brokerClient{checks: make(chan record.Record, 64)}
	w.session = b.Connect(w.client)
	w.stop = func() {
		w.process.Kill()
		w.session.Close()
		cancel()
		<-stopped
		closeStore()
	}
	w.succeeded(w.session.Heartbeat(w.ctx, auth.Root, &broker.Heartbeat{ClientID: "producer", Producers: []string{producerGroup}}))
}

// crash never cuts the power in async mode, which promises only to outlast a kill.
func (w *brokerWorld) crash() {
	w.stop()
	w.stop = func() {}
	w.counts["crashes"]++
	if !w.options.Flush.Durable() || w.oneIn(3) {
		w.counts["kills"]++
		return
	}
	w.counts["power cuts"]++
	oneOf(w, w.device.PowerCut, w.device.WorstPowerCut)()
	w.host.Reboot()
}

// A brokerClient implements broker.Client.
type brokerClient struct {
	requests atomic.Int64
	checks   chan record.Record
}

var brokerClientAddress = netip.MustParseAddrPort("127.0.0.1:40000")

func (*brokerClient) Address() netip.AddrPort { return brokerClientAddress }
func (c *brokerClient) Activity() int64       { return c.requests.Load() }
func (*brokerClient) GroupChanged(string)     {}

func (*brokerClient) ResetOffsets(groups.Library, *broker.ResetRequest, []broker.QueueOffset) error {
	return errors.New("the client is in no broadcast group")
}

func (c *brokerClient) CheckTransaction(half record.Record) bool {
	select {
	case c.checks <- bytes.Clone(half):
		return true
	default:
		return false
	}
}

type noRoutes struct{}

func (noRoutes) SetTopics(map[string]topics.Config) {}
func (noRoutes) PutTopic(string, topics.Config)     {}
func (noRoutes) DropTopic(string)                   {}
