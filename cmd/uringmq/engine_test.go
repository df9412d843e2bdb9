package main

import (
	"encoding/json"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/uringmq/uringmq/engine"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
)

// embed opens the store in dir as a program would, with the one queue of topic t.
func embed(t *testing.T, dir string, use func(*engine.Store, *engine.Queue)) {
	t.Helper()
	store, err := engine.Open(dir, engine.Options{SegmentSize: 16 << 20, AllowVolatile: true})
	must(t, err)
	defer func() { must(t, store.Close()) }()
	topic, err := store.CreateTopic(t.Context(), "t", 1)
	must(t, err)
	queue, err := topic.Queue(0)
	must(t, err)
	use(store, queue)
}

func TestAProgramAndTheBrokerSharePositions(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// move has a program find group g at one position, and commit another.
	move := func(from, to int64) func(*engine.Store, *engine.Queue) {
		return func(store *engine.Store, queue *engine.Queue) {
			t.Helper()
			if at, err := queue.Position(t.Context(), "g"); err != nil || at != from {
				t.Fatalf("the program finds the group at %d (%v), want %d", at, err, from)
			}
			_, err := store.Update(t.Context(), engine.Update{Commits: []engine.Commit{{Group: "g", Queue: queue, From: from, To: to}}})
			must(t, err)
		}
	}
	command := func(broker *child.Process, args ...string) []byte {
		output, err := exec.CommandContext(t.Context(), "uringmq", append(args, "--json", "--namesrv", broker.Namesrv)...).Output()
		must(t, err)
		return output
	}
	serveWithLag := func(want int64) *child.Process {
		t.Helper()
		broker := start(t, serveCommandOn(dir))
		var row admin.TopicLag
		must(t, json.Unmarshal(command(broker, "lag"), &row))
		if row.Group != "g" || row.Topic != "t" || row.Lag != want {
			t.Fatalf("uringmq lag shows %+v, want a lag of %d", row, want)
		}
		return broker
	}
	consumerCommits := func(broker *child.Process, offset int) {
		request := client.Queue{Topic: "t"}.Request(wire.UpdateConsumerOffset)
		request.Fields["consumerGroup"], request.Fields["commitOffset"] = "g", strconv.Itoa(offset)
		_, err := dial(t, broker.Broker).Do(t.Context(), request)
		must(t, err)
	}
	embed(t, dir, func(store *engine.Store, queue *engine.Queue) {
		_, err := queue.Append(t.Context(), make([]engine.Message, 10)...)
		must(t, err)
		move(0, 3)(store, queue)
	})
	broker := serveWithLag(7)
	consumerCommits(broker, 5)
	must(t, broker.Stop())
	embed(t, dir, move(5, 6))

	// A reset leaves a redirect. The program must follow it, and then end it.
	broker = serveWithLag(4)
	command(broker, "reset", "g", "t", "--to", "first")
	must(t, broker.Stop())
	embed(t, dir, func(store *engine.Store, queue *engine.Queue) {
		move(0, 1)(store, queue)
		move(1, 2)(store, queue)
	})
	broker = serveWithLag(8)
	consumerCommits(broker, 9)
	must(t, broker.Stop())
	embed(t, dir, move(9, 9))

	// A redirect means nothing in a later topic of the same name, and goes with its group.
	broker = serveWithLag(1)
	command(broker, "reset", "g", "t", "--to", "last")
	must(t, broker.Stop())
	embed(t, dir, func(store *engine.Store, _ *engine.Queue) { must(t, store.DeleteTopic(t.Context(), "t")) })
	embed(t, dir, func(store *engine.Store, queue *engine.Queue) {
		_, err := queue.Append(t.Context(), make([]engine.Message, 2)...)
		must(t, err)
		move(0, 1)(store, queue)
	})
	broker = serveWithLag(1)
	command(broker, "reset", "g", "t", "--to", "last")
	must(t, broker.Stop())
	embed(t, dir, func(store *engine.Store, queue *engine.Queue) {
		must(t, store.DeleteGroup(t.Context(), "g"))
		move(0, 0)(store, queue)
	})
}

// diskUsed is what du says. It is 0 if a file goes away meanwhile.
func diskUsed(dir string) (bytes int64) {
	err := filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	})
	if err != nil {
		return 0
	}
	return bytes
}

// The figures are those of docs/engine.md.
func TestASmallStoreTakesWhatTheManualSays(t *testing.T) {
	t.Parallel()
	for _, size := range []int64{64 << 10, 1 << 20, 16 << 20} {
		takes := func(dir string, segments int64) {
			t.Helper()
			harness.Eventually(t, "the segments are allocated", func() bool { return diskUsed(dir) >= segments*size })
			if used := diskUsed(dir); used > segments*size+100<<10 {
				t.Errorf("the store takes %d bytes, want about %d segments of %d", used, segments, size)
			}
		}
		dir := t.TempDir()
		store, err := engine.Open(dir, engine.Options{SegmentSize: size, AllowVolatile: true})
		must(t, err)
		takes(dir, 1)
		_, err = store.CreateTopic(t.Context(), "t", 1)
		must(t, err)
		takes(dir, 2)
		must(t, store.Close())

		dir = t.TempDir()
		broker := start(t, child.Command("uringmq", dir, "--segment-size", strconv.FormatInt(size, 10), "--retention-age", "1h"))
		takes(dir, 1)
		conn := dial(t, broker.Broker)
		must(t, conn.CreateTopic(t.Context(), "t", 1))
		_, err = conn.Send(t.Context(), client.Queue{Topic: "t"}, nil, []byte("one coffee"))
		must(t, err)
		takes(dir, 2)
		must(t, broker.Stop())
	}
}
