package e2e

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

// It is not parallel, since every node of the process gets the signal.
func TestAReloadOutlastsAReopeningOfTheStore(t *testing.T) {
	device, reloaded := simdisk.New(1), make(chan error, 1)
	f := newFixture(t, store.Options{Disk: device.Boot().Disk(), SegmentSize: 64 << 10}, func(f *fixture) {
		f.config.RetryInterval = 50 * time.Millisecond
		f.config.Reloaded = func(err error) { reloaded <- err }
		f.config.Reread = func(context.Context) (*node.Revision, error) {
			return &node.Revision{Retention: store.RetentionLimits{Age: 5 * time.Hour, Size: 1 << 20}, Permission: topics.PermRead, Applied: func() {}}, nil
		}
	})
	must(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	must(t, <-reloaded)

	onBatch(device, func() error { return syscall.ENOSPC })
	f.rejects(commit("g", 0), wire.Unavailable, "no space left")
	device.SetFaults(simdisk.Faults{})
	harness.Eventually(t, "the store is open again", func() bool {
		f.Close()
		f.Conn = f.dial(f.at.Broker)
		return f.CreateTopic(t.Context(), "later", 1) == nil
	})
	settings := string(f.do(request(wire.GetBrokerConfig, "")).Body)
	for _, line := range []string{"fileReservedTime=5\n", "uringmqRetentionSize=1048576\n", "brokerPermission=4\n"} {
		if !strings.Contains(settings, line) {
			t.Errorf("the settings lack %q", line)
		}
	}
	f.rejects(queue.SendRequest(nil, []byte("b")), wire.NoPermission, "--permission")
	if f.isInWriteRoutes() {
		t.Error("the broker is back in the write routes")
	}
}
