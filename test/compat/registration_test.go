//go:build system && !race

package compat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
	"github.com/uringmq/uringmq/test/stock"
)

func TestSystemApachesNameServerAddsUpALargeRegistration(t *testing.T) {
	const count = 30_000
	name := func(i int) string { return fmt.Sprint("%RETRY%", strings.Repeat("n", 240), i) }
	dir := t.TempDir()
	seed, err := store.Open(dir, store.Options{SegmentSize: 16 << 20})
	must(t, err)
	for i := range count {
		_, err := seed.Catalog().CreateTopic(t.Context(), name(i), 1, nil)
		must(t, err)
	}
	must(t, seed.Close())
	for _, version := range []string{broker4, java5} {
		t.Run(version, func(t *testing.T) {
			namesrvJars := stock.Jars(t, "rocketmq-namesrv", version)
			harness.Isolate(t) // 4.9 listens on every address
			s := &deployment{namesrv: "127.0.0.1:9876"}
			startApacheServer(t, s, namesrvJars, "namesrv.NamesrvStartup", "listenPort=9876")
			process, err := child.Start(t.Context(), child.Command(executable, dir, "--segment-size", "16MiB", "--memory", "4GiB", "--namesrv", s.namesrv))
			must(t, err)
			defer process.Kill()
			names, err := client.Dial(t.Context(), s.namesrv)
			must(t, err)
			defer names.Close()
			for i := 0; i < count; i += count / 200 {
				harness.Eventually(t, fmt.Sprint("topic ", i, " has a route"), func() bool {
					_, err := names.Do(t.Context(), client.Request{Header: wire.Header{Code: wire.GetRoute}, Fields: client.Fields{"topic": name(i)}})
					return err == nil
				})
			}
		})
	}
}
