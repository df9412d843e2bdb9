package engine_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/uringmq/uringmq/engine"
	"github.com/uringmq/uringmq/test/harness"
)

func TestOpenRejectsTmpfsUnlessItIsAllowed(t *testing.T) {
	dir := filepath.Join(harness.MemoryDir(t), "store")
	_, err := engine.Open(dir, engine.Options{SegmentSize: 1 << 20})
	wantError(t, err, engine.ErrVolatile, "tmpfs")
	if _, err := os.Stat(dir); err == nil {
		t.Error("the failed Open left a directory")
	}
	s, err := engine.Open(dir, engine.Options{SegmentSize: 1 << 20, AllowVolatile: true})
	must(t, err)
	must(t, s.Close())
}
