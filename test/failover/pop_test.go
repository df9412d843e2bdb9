//go:build system && !race

package failover

import (
	"context"
	"crypto/sha256"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/test/harness"
)

func (s *set) pop(from *node) error {
	conn, err := client.Dial(s.tb.Context(), loopback(from.port))
	must(s.tb, err)
	defer conn.Close()
	_, err = conn.Do(s.tb.Context(), client.Request{Header: wire.Header{Code: wire.PopMessage}, Fields: client.Fields{
		"consumerGroup": "popping", "topic": topic, "queueId": "-1", "maxMsgNums": "1", "invisibleTime": "60000", "pollTime": "0", "bornTime": "0", "initMode": "0",
	}})
	return err
}

// refusesPop is for a leader that has a member of the released build.
func (s *set) refusesPop(leader *node) {
	if err := s.pop(leader); err == nil || !strings.Contains(err.Error(), "every replica to run this release") {
		s.tb.Errorf("POP beside a replica of %s: %v", released, err)
	}
}

// checkLockedOut demands that the released build refuses each stopped node's store, which has POP state, without touching it.
func (s *set) checkLockedOut(old string) {
	for _, n := range s.nodes {
		before := checksums(s.tb, n.dir)
		ctx, cancel := context.WithTimeout(s.tb.Context(), time.Minute)
		output, err := exec.CommandContext(ctx, old, "serve", "--dir", n.dir, "--listen", loopback(0), "--namesrv-listen", loopback(0), "--http-listen", loopback(0)).CombinedOutput()
		cancel()
		if err == nil || !strings.Contains(string(output), "unknown format features 0x1") {
			s.tb.Errorf("%s on the store of %v: %v\n%s", released, n, err, output)
		}
		if !maps.Equal(before, checksums(s.tb, n.dir)) {
			s.tb.Errorf("%s has changed the store of %v", released, n)
		}
	}
}

func checksums(tb testing.TB, dir string) map[string][sha256.Size]byte {
	sums := map[string][sha256.Size]byte{}
	harness.Must(tb, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && !entry.IsDir() {
			content, err = os.ReadFile(path)
		}
		sums[path] = sha256.Sum256(content)
		return err
	}))
	return sums
}
