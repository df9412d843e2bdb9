//go:build system

package main

import (
	"debug/elf"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/tools/child"
)

func TestSystemTheArchiveWorksElsewhere(t *testing.T) {
	dir, name := t.TempDir(), "uringmq-linux-"+runtime.GOARCH
	run(t, "make", "-C", "../..", "dist", "ARCHES="+runtime.GOARCH, "DIST="+dir)
	t.Chdir(dir)
	run(t, "sha256sum", "--check", "SHA256SUMS")
	run(t, "tar", "xzf", name+".tar.gz")
	program := filepath.Join(dir, name, "uringmq")
	file, err := elf.Open(program)
	must(t, err)
	if linked := file.Section(".interp") != nil; file.Close() != nil || linked {
		t.Error("the binary is not static")
	}
	if version, err := exec.Command(program, "version").Output(); err != nil || !strings.HasSuffix(string(version), " linux/"+runtime.GOARCH+"\n") {
		t.Errorf("version gave %q, %v", version, err)
	}
	broker := start(t, child.Command(program, "store", "--segment-size", "16MiB"))
	run(t, program, "send", "--namesrv", broker.Namesrv, "t", "hello")
	must(t, broker.Stop())
	run(t, program, "bench", "--duration", "200ms")
}
