package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

var writeGolden = flag.String("write-golden", "", "write a golden store of the current format to this new directory")

var (
	goldenOptions = store.Options{SegmentSize: 64 << 10, RetentionAge: -1}
	timedQueue    = client.Queue{Topic: "t", ID: 1}
)

func writeGoldenStore(t *testing.T, to string) {
	f := newFixture(t, goldenOptions)
	f.do(request(wire.PutGroup, `{"groupName":"g","retryQueueNums":3,"retryMaxTimes":2}`))
	f.send("tag", "plain")
	f.do(verdict(f.sendWith(queue, "committed", "TRAN_MSG=true PGROUP=p"), record.FlagCommitted))
	f.do(verdict(f.sendWith(queue, "undone", "TRAN_MSG=true PGROUP=p"), record.FlagRolledBack))
	undecided := f.sendWith(queue, "undecided", "TRAN_MSG=true PGROUP=p")
	f.sendWith(client.Queue{Topic: "t", ID: 2}, handleOf(undecided), "")
	f.do(commit("g", 1))
	f.sendWith(timedQueue, "delivered", "TIMER_DELAY_MS=50")
	f.await(timedQueue, 1)
	f.sendWith(timedQueue, "pending", "TIMER_DELAY_SEC=2")
	f.Close()
	must(t, f.stop())
	must(t, os.CopyFS(to, os.DirFS(f.config.Dir)))
}

// Each directory under testdata is a store that an earlier broker wrote. None may ever be changed.
func TestGoldenStoresOpenWhole(t *testing.T) {
	if *writeGolden != "" {
		writeGoldenStore(t, *writeGolden)
	}
	stores, err := filepath.Glob("testdata/format-*")
	must(t, err)
	if len(stores) == 0 {
		t.Fatal("there is no golden store")
	}
	for _, golden := range stores {
		for _, withCheckpoint := range []bool{true, false} {
			f := newFixture(t, goldenOptions, func(f *fixture) {
				must(t, os.CopyFS(f.config.Dir, os.DirFS(golden)))
				if !withCheckpoint {
					must(t, os.Remove(filepath.Join(f.config.Dir, "checkpoint")))
				}
			})
			f.holds(queue, "plain committed")
			f.standsAt("g", 1)
			f.responds(request(wire.GetGroup, "", "group", "g"), `"retryQueueNums":3`, `"retryMaxTimes":2`)
			handle := bodies(f.await(client.Queue{Topic: "t", ID: 2}, 1))
			f.do(with(verdict(client.Sent{ID: "0000000000000000"}, record.FlagCommitted), "commitLogOffset", handle))
			f.holds(queue, "plain committed undecided")
			f.await(timedQueue, 2)
			f.holds(timedQueue, "delivered pending")
		}
	}
}
