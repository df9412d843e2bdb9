package e2e

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

// simulated returns a node with a buffer of 128 KiB on the simulated device.
func simulated(t *testing.T, changes ...func(*fixture)) (*fixture, *simdisk.Device) {
	t.Parallel()
	device := simdisk.New(1)
	return newFixture(t, store.Options{Disk: device.Boot().Disk(), SegmentSize: 64 << 10, BufferSize: 1}, changes...), device
}

// withAndWithoutLoops runs a test on two simulated nodes. One has the fixture's connection on a loop.
func withAndWithoutLoops(t *testing.T, test func(*testing.T, *fixture, *simdisk.Device), changes ...func(*fixture)) {
	t.Parallel()
	for name, loops := range map[string]int{"goroutines": 0, "loops": 2} {
		t.Run(name, func(t *testing.T) {
			f, device := simulated(t, append(slices.Clip(changes), withLoops(loops))...)
			f.moveToLoop()
			test(t, f, device)
		})
	}
}

// onBatch runs hook in each write of a batch.
func onBatch(device *simdisk.Device, hook func() error) {
	device.SetFaults(simdisk.Faults{Hook: func(c simdisk.Call) error {
		if c.Op == "write" && strings.Contains(c.Path, "commitlog") && !strings.Contains(c.Path, ".") {
			return hook()
		}
		return nil
	}})
}

func stall(device *simdisk.Device) (resume func()) {
	resumed := make(chan struct{})
	onBatch(device, func() error { <-resumed; return nil })
	return sync.OnceFunc(func() { close(resumed) })
}

// sendAll sends at once, and counts the responses by code.
func (f *fixture) sendAll(count, size int) map[int]int {
	var mu sync.Mutex
	var sending sync.WaitGroup
	codes := map[int]int{}
	for range count {
		sending.Go(func() {
			response, err := f.RoundTrip(f.t.Context(), queue.SendRequest(nil, make([]byte, size)))
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				f.t.Errorf("got %+v, %v", response, err)
				return
			}
			codes[response.Code]++
		})
	}
	sending.Wait()
	return codes
}

func TestAShortStallRejectsNothing(t *testing.T) {
	withAndWithoutLoops(t, func(t *testing.T, f *fixture, device *simdisk.Device) {
		time.AfterFunc(100*time.Millisecond, stall(device))
		if codes := f.sendAll(100, 5000); codes[wire.Success] != 100 { // That is more than the buffer holds.
			t.Errorf("got the codes %v", codes)
		}
	}, func(f *fixture) { f.config.StoreTimeout = time.Minute })
}

func TestALongStallFailsEveryWrite(t *testing.T) {
	withAndWithoutLoops(t, func(t *testing.T, f *fixture, device *simdisk.Device) {
		f.Close()
		must(t, f.stop())
		f.config.StoreTimeout, f.config.Store.Disk = 200*time.Millisecond, device.Boot().Disk()
		f.start()
		f.moveToLoop()
		resume := stall(device)
		defer resume()
		var others sync.WaitGroup
		for _, r := range []client.Request{with(queue.SendRequest(nil, []byte("b")), "b", "new"), heartbeat("id", "*", 1)} {
			conn := f.dial(f.at.Broker)
			others.Go(func() { // These make topics, and must not wait for the disk for ever either.
				if _, err := conn.RoundTrip(t.Context(), r); err != nil {
					t.Error(err)
				}
			})
		}
		codes := f.sendAll(100, 5000)
		others.Wait()
		// Clients count a flush timeout as sent, so even those that are in the buffer must be rejected.
		if codes[wire.Unavailable] != 100 {
			t.Errorf("got the codes %v", codes)
		}
		f.shows(`uringmq_refusals_total{.*cause="disk_slow".*} 10\d`)
		f.rejects(request(wire.LockQueues, `{"consumerGroup":"g","clientId":"a","mqSet":[`+queue0+`]}`), wire.Unavailable, "the disk")
		resume()
		harness.Eventually(t, "sends succeed again", func() bool { return f.sendAll(1, 1)[wire.Success] == 1 })
	})
}

func TestAFailedWriteEndsSendsButNotPulls(t *testing.T) {
	withAndWithoutLoops(t, func(t *testing.T, f *fixture, device *simdisk.Device) {
		f.send("", "safe")
		if f.health() != "200 ok\n" {
			t.Errorf("got %q", f.health())
		}
		onBatch(device, func() error { return syscall.EIO })
		f.rejects(queue.SendRequest(nil, []byte("doomed")), wire.Unavailable, "input/output error")
		device.SetFaults(simdisk.Faults{})
		f.rejects(queue.SendRequest(nil, []byte("later")), wire.Unavailable, "input/output error")
		if got := outcome(f.pull(queue.PullRequest(0, 32, "*", 0))); got != "0 next 1 of 1: safe" || !strings.HasPrefix(f.health(), "503") {
			t.Errorf("got %q and %q", got, f.health())
		}
		f.Close()
		if !errors.Is(f.stop(), syscall.EIO) {
			t.Errorf("the stop reported %v", f.stop())
		}
	})
}

// This is a thin volume, or a copy-on-write file system, where even prepared space can fail.
func TestAWriteThatRunsOutOfSpaceIsFollowedByAReopening(t *testing.T) {
	withAndWithoutLoops(t, func(t *testing.T, f *fixture, device *simdisk.Device) {
		f.send("", "safe")
		onBatch(device, func() error { return syscall.ENOSPC })
		f.rejects(queue.SendRequest(nil, []byte("doomed")), wire.Unavailable, "no space left")
		device.SetFaults(simdisk.Faults{})
		harness.Eventually(t, "the store is open again", func() bool {
			if health := f.health(); health != "200 ok\n" {
				t.Fatalf("lack of space must not get the broker restarted: %s", health)
			}
			f.Close()
			f.Conn = f.dial(f.at.Broker)
			_, err := f.Send(t.Context(), queue, nil, []byte("again"))
			return err == nil
		})
		if got := bodies(f.pull(queue.PullRequest(0, 32, "*", 0)).Records); !strings.HasPrefix(got, "safe") || !strings.HasSuffix(got, "again") {
			t.Errorf("got %q", got)
		}
	}, func(f *fixture) { f.config.RetryInterval = 50 * time.Millisecond })
}

func TestAFullDiskStopsOnlySends(t *testing.T) {
	withAndWithoutLoops(t, func(t *testing.T, f *fixture, device *simdisk.Device) {
		device.SetFaults(simdisk.Faults{Full: true})
		send := func() error {
			_, err := f.Send(t.Context(), queue, nil, make([]byte, 5000))
			return err
		}
		stored := 0
		for ; send() == nil; stored++ {
		}
		for range 2 {
			f.rejects(queue.SendRequest(nil, make([]byte, 5000)), wire.Unavailable, "the disk is full")
			f.do(commit("g", stored))
			f.restart()
			if len(f.pull(queue.PullRequest(0, 1000, "*", 0)).Records) != stored || f.offset(position("g")) != int64(stored) {
				t.Fatalf("%d messages and their offset must be there", stored)
			}
		}
		device.SetFaults(simdisk.Faults{})
		harness.Eventually(t, "sends succeed again", func() bool { return send() == nil })
	})
}

func TestAStopRespondsToWhatWasAccepted(t *testing.T) {
	withAndWithoutLoops(t, func(t *testing.T, f *fixture, device *simdisk.Device) {
		parked, sent, stopped := make(chan int), make(chan error), make(chan error)
		consumer := f.dial(f.at.Broker)
		go func() {
			pulled, _ := consumer.Pull(t.Context(), client.Queue{Topic: "t", ID: 1}.PullRequest(0, 1, "*", time.Minute))
			parked <- pulled.Code
		}()
		f.shows(`uringmq_parked_pulls{.*} 1`)
		resume := stall(device)
		defer resume()
		go func() {
			_, err := f.Send(t.Context(), queue, nil, []byte("b"))
			sent <- err
		}()
		f.shows(`rocketmq_processor_watermark{.*processor="send".*} 1`)
		go func() { stopped <- f.stop() }()
		// The pull ends once the broker has stopped reading, and only then does the disk go on.
		if code := <-parked; code != wire.NothingNew {
			t.Errorf("the parked pull got the code %d", code)
		}
		resume()
		must(t, errors.Join(<-sent, <-stopped))
	}, func(f *fixture) { f.config.StoreTimeout = time.Minute })
}
