package crash

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/clock/clocktest"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

const (
	storeDir        = "/store"
	crashesPerWorld = 8
	maxSteps        = 400
	latency         = 100 * time.Microsecond
)

// A tally counts what the simulation has been through.
type tally map[string]int

// A world is one device, and the lives of a store on it.
type world struct {
	*rand.Rand
	t     *testing.T
	ctx   context.Context
	seed  uint64
	tally tally

	device  *simdisk.Device
	process *simdisk.Process
	faults  simdisk.Faults
	options store.Options
	store   *store.Store

	history *history
	// receipts are the appends and changes of state that nobody has waited for yet.
	receipts []receipt
	// powerWasCut also stands for a failed sync, after which only synced data is promised.
	powerWasCut bool
	serial      int
	// crashedIn is the phase of this life's planned crash, once it has happened.
	crashedIn string
	host      *clocktest.Host
	// bodySize is fixed in some worlds, so that new batches end where old ones did.
	bodySize int
	// hasPending says that the world has timers and transactions.
	hasPending bool
	// hasGroups says that it has consumer groups, whose positions are committed together with appends.
	hasGroups bool
	// hasRecalls says that some of its timers are recalled.
	hasRecalls bool
	// leasedOffsets is how many of a queue's offsets may get leases. Most worlds have none.
	leasedOffsets int
	// leavesUnsynced says that some lives leave whole segments unsynced, and the others end between segments.
	leavesUnsynced bool
	// compresses says that each life chooses a compression, and that some bodies are random.
	compresses bool
	// loop is nil in the lives without one.
	loop *eventLoop
}

type receipt struct {
	store.Receipt
	events int
}

func pick[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("%s\nflush %s, segments of %d\nreplay with: go test ./test/crash -run TestCrashes -seed %d -crashes 1",
		fmt.Sprintf(format, args...), w.options.Flush, w.options.SegmentSize, w.seed)
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.fail("%v", err)
	}
}

// runWorld returns a hash of all that the device was asked to do.
func runWorld(t *testing.T, seed uint64, counts tally) uint64 {
	w := &world{
		Rand: rand.New(rand.NewPCG(seed, 0)), t: t, ctx: t.Context(), seed: seed, tally: counts,
		device: simdisk.New(seed), history: newHistory(model{}),
	}
	defer w.end()
	w.process = w.device.Boot()
	w.must(errors.Join(w.process.MkdirAll(storeDir), w.process.SyncDir("/")))
	w.bodySize, w.hasPending = pick(w, 0, 0, 300, 3000), seed%2 == 0
	w.leavesUnsynced, w.compresses = seed%8 == 1, seed%5 < 2
	w.hasGroups, w.hasRecalls = seed%4 == 3 || seed%8 == 6, seed%4 == 2
	w.leasedOffsets = map[uint64]int{6: fewLeases, 7: fewLeases, 14: fewLeases, 15: manyLeases}[seed%16]
	w.host = clocktest.New()
	w.options = store.Options{
		RetentionAge:  pick(w, 0, 0, 3*time.Second),
		Clock:         w.host,
		RetentionSize: pick[int64](w, 0, 384<<10, 384<<10, 1<<20),
		BufferSize:    1,
	}
	for goal := counts["crashes"] + crashesPerWorld; counts["crashes"] < goal; {
		w.live()
	}
	w.chooseOptions()
	w.setFaults(simdisk.Faults{Latency: latency})
	w.must(w.open(0))
	w.checkSurvivors()
	w.releaseAll()
	w.must(w.store.Close())
	w.store = nil
	report, err := store.Verify(w.ctx, storeDir, store.Options{Disk: w.process.Disk()}, nil)
	w.must(err)
	if len(report.Damage) > 0 {
		w.fail("the log is damaged: %+v", report)
	}
	device := w.device.Counts()
	counts["writes beside another"] += device.Overlapped
	counts["writes that overtook another"] += device.Reordered
	counts["changes between buffered and direct writes"] += device.Mixed
	return w.device.Trace()
}

func (w *world) chooseOptions() {
	o := &w.options
	o.Flush, o.FlushInterval = pick(w, flush.Modes...), pick(w, 20*time.Millisecond, 200*time.Millisecond, time.Second)
	o.CommitWait = 0
	if o.Flush == flush.Sync {
		o.CommitWait = pick(w, 0, 0, 3*time.Millisecond)
	}
	if o.SegmentSize == 0 || w.oneIn(8) {
		o.SegmentSize = pick[int64](w, 64<<10, 64<<10, 128<<10)
	}
	o.QueueLimits = queue.Limits{FileEntries: 40, FlushSize: pick(w, 5, 30, 500) * queue.EntrySize, Memory: pick[int64](w, 1<<10, 1<<20)}
	o.IndexRunKeys, o.CheckpointBytes = pick(w, 40, 400), pick[int64](w, 32<<10, 200<<10, 10<<20)
	o.ReadCacheSize = pick[int64](w, -1, 1<<20)
	if w.compresses {
		o.Compression = pick(w, segment.Off, segment.S2, segment.S2, segment.Zstd)
		w.tally["lives with compression "+string(o.Compression)]++
	}
	if w.hasPending {
		o.TimerRunSize = pick(w, 3, 10, 300)
	}
	if w.leavesUnsynced {
		o.FlushInterval, o.CheckpointBytes, o.RetentionSize = time.Second, 10<<20, 0
	}
}

func (w *world) setFaults(faults simdisk.Faults) {
	w.faults = faults
	w.device.SetFaults(faults)
}

// open starts a process that is killed in its nth call, if n is not 0.
func (w *world) open(n int) (err error) {
	w.process, w.receipts = w.device.Boot(), nil
	w.process.KillAfter(n, w.noteCrash)
	w.options.Disk = w.process.Disk()
	w.store, err = store.Open(storeDir, w.options)
	// The retention loop's first call may be the same as a reader's. At the same instant the two
	// would get the same latency, and the runtime orders equal timers at random.
	time.Sleep(time.Nanosecond)
	return err
}

// end lets the goroutines of a dead or failed store finish.
func (w *world) end() {
	w.process.Kill()
	if w.store != nil {
		_ = w.store.Close() // the device refuses all that it tries
		w.store = nil
	}
	if w.loop != nil {
		w.tally["writes of an event loop"] += w.loop.stop()
		w.loop = nil
	}
}

// live is one life of the store: recovery, a workload, and an end.
func (w *world) live() {
	w.chooseOptions()
	faults := simdisk.Faults{
		Latency: latency, Transient: pick(w, 0, 0.05), Error: pick(w, 0, 0, 0, 0.002, 0.01),
		Stall: pick(w, 0, 0, 0.02), StallTime: 3 * time.Second, Full: w.oneIn(20),
	}
	w.setFaults(faults)
	before := w.device.Counts()
	if err := w.open(pick(w, 0, 0, 0, 0, 1+w.IntN(70))); err != nil {
		if !w.process.Dead() && w.device.Counts().Errors == before.Errors && (!faults.Full || !disk.IsFull(err) || len(w.history.start) > 0) {
			w.fail("the store does not open: %v", err)
		}
	} else if !w.process.Dead() { // The kill can meet a background call as the store opens.
		w.process.KillAfter(0, nil)
		w.setFaults(simdisk.Faults{Latency: latency})
		w.checkSurvivors()
		if w.leavesUnsynced && w.options.Flush.Durable() {
			faults.Hook = w.crashBetweenSegments()
		}
		w.setFaults(faults)
		w.process.KillAfter(1+w.IntN(pick(w, 30, 100, 300, 600)), w.noteCrash)
		if w.oneIn(2) {
			w.loop = startLoop(w.store, w.process)
		}
		w.work()
	}
	w.end()
	if w.crashedIn != "" {
		w.tally["crashes"]++
		w.tally["crashes in "+w.crashedIn]++
		w.crashedIn = ""
	}
	w.powerWasCut = w.powerWasCut || w.device.Counts().FailedSyncs > before.FailedSyncs
	if !w.oneIn(3) {
		w.device.PowerCut()
		w.host.Reboot()
		w.powerWasCut = true
		w.tally["power cuts"]++
	}
	if w.oneIn(10) {
		w.damageDerivedFiles()
	}
}

// crashBetweenSegments ends a life as its writer locks a further segment. There, and
// hardly anywhere else, the log's end meets the start of a batch that an earlier life left.
func (w *world) crashBetweenSegments() func(simdisk.Call) error {
	locks, last := 0, 2+w.IntN(3)
	return func(call simdisk.Call) error {
		if call.Op == "lock" {
			locks++
			if locks == last {
				w.process.KillAfter(1, w.noteCrash)
			}
		}
		return nil
	}
}

// phases name what the store was doing, by a function on the stack. The first that matches counts.
var phases = []struct{ name, function string }{
	{"recovery", "store.open"},
	{"relocation", "store.(*retention).relocate"},
	{"reuse", "segment.(*Allocator).Expire"},
	{"reuse", "segment.(*Allocator).FreeSpares"},
	{"trimming", "segment.(*Allocator).Shrink"},
	{"rollover", "segment.(*Allocator).Preallocate"},
	{"rollover", "segment.(*Writer).roll"},
	{"checkpoint", "store.(*checkpointer).checkpoint"},
	{"flush", "store.(*checkpointer).round"},
	{"append", "flush.(*Pipeline).run"},
	{"append", "crash.(*eventLoop).perform"},
}

func (w *world) noteCrash(call simdisk.Call) {
	buffer := make([]byte, 8<<10)
	stack, phase := string(buffer[:runtime.Stack(buffer, false)]), "read"
	for _, p := range phases {
		if strings.Contains(stack, p.function) {
			phase = p.name
			break
		}
	}
	if phase == "rollover" && strings.HasSuffix(call.Path, ".spare") {
		phase = "reuse"
	}
	w.crashedIn = phase
	if w.leasedOffsets > 0 {
		w.noteCrashInSnapshot()
	}
}

// damageDerivedFiles deletes, empties or zeroes some derived files.
func (w *world) damageDerivedFiles() {
	w.setFaults(simdisk.Faults{})
	p := w.device.Boot()
	w.tally["derived files damaged"]++
	var visit func(path string)
	visit = func(path string) {
		names, err := p.List(path)
		switch {
		case err != nil:
		case w.oneIn(8):
			w.must(p.RemoveAll(path))
		case len(names) > 0:
			for _, name := range names {
				visit(path + "/" + name)
			}
		case w.oneIn(2):
			w.must(disk.With(p, path, disk.Writable, func(f disk.File) error {
				size, err := f.Size()
				return errors.Join(err, f.Truncate(0), f.Truncate(pick(w, 0, size)))
			}))
		}
	}
	visit(storeDir + pick(w, "/consumequeue", "/consumequeue", "/index", "/checkpoint"))
	if w.hasPending {
		visit(storeDir + "/timers")
	}
}
