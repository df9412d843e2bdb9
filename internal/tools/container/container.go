// Package container runs several brokers in one process, as RocketMQ's mqbrokercontainer does.
// They share the memory budget and nothing else.
package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// Share gives each broker an equal part of the process's memory, and checks that they can run side by side.
func Share(brokers []*node.Config) error {
	dirs, ports := map[string]bool{}, map[string]bool{}
	for i, b := range brokers {
		dir, err := filepath.Abs(b.Dir)
		switch {
		case err != nil:
			return err
		case dirs[dir]:
			return fmt.Errorf("two brokers of the container have their store in %s: give each file its own storePathRootDir, and no --dir", b.Dir)
		case ports[b.Listen] && !strings.HasSuffix(b.Listen, ":0"):
			return fmt.Errorf("two brokers of the container listen on %s: give each file its own listenPort, and no --listen", b.Listen)
		case len(b.Namesrvs) == 0:
			return errors.New("the brokers of a container need a name server: give namesrvAddr or --namesrv")
		}
		dirs[dir], ports[b.Listen] = true, true
		b.Memory, b.OwnsProcess = cmp.Or(b.Memory, node.HostMemory())/int64(len(brokers)), false
		if i == 0 {
			continue
		}
		// Only the first can have these ports. The brokers start at once, so the others must not even try.
		b.NamesrvListen, b.HTTPMayMove = "", true
		if ip, _, err := net.SplitHostPort(b.HTTPListen); err == nil && b.HTTPListen == brokers[0].HTTPListen {
			b.HTTPListen = net.JoinHostPort(ip, "0")
		}
		if ip, _, err := net.SplitHostPort(b.GRPCListen); err == nil && b.GRPCListen == brokers[0].GRPCListen {
			b.GRPCListen = net.JoinHostPort(ip, "0") // clients find it in the routes
		}
	}
	return nil
}

// CheckLogDirs finds two brokers with one log, before the first has taken it. A broker with its log in its store has "".
func CheckLogDirs(dirs []string) error {
	for i, dir := range dirs {
		if dir != "" && slices.Contains(dirs[:i], dir) {
			return fmt.Errorf("two brokers of the container have their log in %s: give each file its own storePathCommitLog, and no --commitlog-dir", dir)
		}
	}
	return nil
}

// Run serves until ctx ends or a broker fails, which stops the others. It calls ready once all of them serve.
func Run(ctx context.Context, brokers []*node.Config, ready func()) error {
	if os.Getenv("GOMEMLIMIT") == "" {
		var heap int64
		for _, b := range brokers { // as for a lone node, the heap leaves room for the store's buffers and for the kernel
			heap += b.Memory - min(b.Memory/4, store.DefaultMemory) - b.Memory/8
		}
		debug.SetMemoryLimit(heap)
	}
	var serving atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for _, b := range brokers {
		b.Ready = func(node.Addresses) {
			if serving.Add(1) == int64(len(brokers)) {
				ready()
			}
		}
		group.Go(func() error {
			if err := node.Run(ctx, *b); err != nil {
				return fmt.Errorf("%s: %w", b.BrokerName, err)
			}
			return nil
		})
	}
	return group.Wait()
}
