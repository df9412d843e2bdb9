package broker_test

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/clock/clocktest"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

// A fixture is a running broker with topic t of 4 queues, and one client of it.
type fixture struct {
	*client
	t *testing.T
	// device is nil if the store is on the real disk.
	device  *simdisk.Device
	dir     string
	options store.Options
	config  broker.Config
	log     logBuffer

	store   *store.Store
	broker  *broker.Broker
	clients []*client
	stop    func() error
}

// A setting changes a fixture before its first start.
type setting func(*fixture)

// simulate runs a test on a simulated disk and clock, so the broker's real delays and timeouts take no time.
func simulate(t *testing.T, test func(*testing.T, *fixture), settings ...setting) {
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t, settings...)) })
}

func newFixture(t *testing.T, settings ...setting) *fixture {
	f := &fixture{t: t, device: simdisk.New(1), dir: "/", options: store.Options{SegmentSize: 512 << 10, Clock: clocktest.New()}}
	f.config = broker.Config{
		Cluster: "DefaultCluster", Name: "broker-a", Features: broker.DefaultFeatures(), Routes: noRoutes{}, Meters: new(stats.Meters),
		Logger: slog.New(slog.NewTextHandler(io.MultiWriter(t.Output(), &f.log), nil)),
	}
	f.options.Logger, f.config.MaxParkedPulls, f.config.Transactions.MaxChecks = f.config.Logger, 100, 3
	for _, set := range settings {
		set(f)
	}
	f.start()
	t.Cleanup(func() { _ = f.stop() }) // The tests that care have called it.
	f.putTopic("t", 4)
	return f
}

// smallLog has segments that a few messages fill, and that expire by size or by age unless that is 0.
func smallLog(size int64, age time.Duration) setting {
	return func(f *fixture) {
		f.options.SegmentSize, f.options.RetentionSize, f.options.RetentionAge = 64<<10, size, age
	}
}

func (f *fixture) start() {
	if f.device != nil {
		f.options.Disk = f.device.Boot().Disk()
	}
	var err error
	f.store, err = store.Open(f.dir, f.options)
	must(f.t, err)
	f.broker, err = broker.New(f.t.Context(), f.store, f.config)
	must(f.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- f.broker.Run(ctx) }()
	f.stop = sync.OnceValue(func() error {
		for _, c := range f.clients {
			c.close()
		}
		cancel()
		if err := <-stopped; err != nil {
			_ = f.store.Close() // It fails for the same reason.
			return err
		}
		return f.store.Close()
	})
	f.client = f.connect()
}

func (f *fixture) restart() {
	must(f.t, f.stop())
	f.start()
}

// crash cuts the power, loses all that is not synced, and starts the broker again.
func (f *fixture) crash() {
	f.device.WorstPowerCut()
	_ = f.stop() // The device fails all that it tries.
	f.start()
}

// stall makes writes to the log hang until the test calls resume.
func (f *fixture) stall() (resume func()) {
	resumed := make(chan struct{})
	f.device.SetFaults(simdisk.Faults{Hook: func(c simdisk.Call) error {
		if c.Op == "write" && strings.Contains(c.Path, "commitlog") && !strings.Contains(c.Path, ".") {
			<-resumed
		}
		return nil
	}})
	return sync.OnceFunc(func() { close(resumed) })
}

// eventually lets up to ten minutes pass.
func (f *fixture) eventually(what string, holds func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(10 * time.Minute); !holds(); time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// rejects checks an error's kind, and that its text has the given words.
func (f *fixture) rejects(err error, kind errs.Kind, words string) {
	f.t.Helper()
	if err == nil {
		f.t.Errorf("got no error, want kind %d with %q", kind, words)
	} else if got := errs.From(err); got.Kind != kind || !strings.Contains(got.Error(), words) {
		f.t.Errorf("got %q of kind %d, want kind %d with %q", got, got.Kind, kind, words)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func (f *fixture) putTopic(name string, queues int) {
	f.t.Helper()
	must(f.t, f.broker.Topics.Put(f.t.Context(), auth.Root, &broker.TopicChange{Name: name, Config: topics.Plain(queues)}))
}

func (f *fixture) deleteTopic(name string) {
	f.t.Helper()
	must(f.t, f.broker.Topics.Delete(f.t.Context(), auth.Root, name))
}

// putGroup takes the settings in JSON, as mqadmin writes them.
func (f *fixture) putGroup(settings string) {
	f.t.Helper()
	config, err := groups.ParseConfig([]byte(settings))
	must(f.t, err)
	must(f.t, f.acknowledged(f.broker.Groups.Put(f.t.Context(), auth.Root, config)))
}

func (f *fixture) deleteGroup(name string, withOffsets bool) {
	f.t.Helper()
	must(f.t, f.acknowledged(f.broker.Groups.Delete(f.t.Context(), auth.Root, name, withOffsets)))
}

type noRoutes struct{}

func (noRoutes) SetTopics(map[string]topics.Config) {}
func (noRoutes) PutTopic(string, topics.Config)     {}
func (noRoutes) DropTopic(string)                   {}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *logBuffer) has(words string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), words)
}
