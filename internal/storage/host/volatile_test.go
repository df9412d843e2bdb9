package host

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
)

func TestEveryWayToTmpfsIsSeen(t *testing.T) {
	memory, links := harness.MemoryDir(t), t.TempDir()
	harness.Must(t, errors.Join(os.Symlink(memory, links+"/store"), os.Symlink(memory, links+"/commitlog")))
	t.Chdir(links + "/store")
	for _, dir := range []string{memory, memory + "/not/yet", links + "/store/new", links, "new", "../" + filepath.Base(memory)} {
		if err := CheckDurable(dir); !errors.Is(err, ErrVolatile) {
			t.Errorf("%s: got %v", dir, err)
		}
	}
	if left, _ := os.ReadDir(memory); len(left) > 0 {
		t.Errorf("the check left %v", left)
	}
}

func TestMountOptionsThatDisableSyncs(t *testing.T) {
	for _, c := range []struct{ options, writeCache, want string }{
		{"rw,upperdir=/u,volatile", "", "volatile"},
		{"rw,uuid=on,fsync=volatile", "", "fsync=volatile"},
		{"rw,upperdir=/volatile,fsync=strict", "", ""},
		{"rw,nobarrier", "write back", "nobarrier"},
		{"rw,barrier=0", "", "barrier=0"},
		{"rw,nobarrier", "write through", ""},
		{"rw,vers=3.1.1,nostrictsync", "", "nostrictsync"},
	} {
		if got := syncDisablingOption(c.options, c.writeCache); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	if got := upperDir(`rw,lowerdir=/l,upperdir=/a\040b\054c,workdir=/w`); got != "/a b,c" {
		t.Errorf("the upper layer is %q", got)
	}
}

func TestDevicesInMemory(t *testing.T) {
	sys, image := t.TempDir(), filepath.Join(harness.MemoryDir(t), "image")
	harness.Must(t, os.WriteFile(image, nil, 0o600))
	for name, text := range map[string]string{"sda/dev": "8:0", "zram0/dev": "252:0", "ram1/ram1p1/partition": "1", "loop0/loop/backing_file": image + "\n"} {
		path := filepath.Join(sys, name)
		harness.Must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
	}
	for device, members := range map[string]string{"dm-0": "ram1/ram1p1", "md0": "zram0 sda"} {
		dir := filepath.Join(sys, device, "slaves")
		for member := range strings.FieldsSeq(members) {
			harness.Must(t, errors.Join(os.MkdirAll(dir, 0o700), os.Symlink(filepath.Join(sys, member), filepath.Join(dir, filepath.Base(member)))))
		}
	}
	for device, want := range map[string]string{
		"sda": "", "md0": "", "zram0": "the RAM disk zram0", "dm-0": "the RAM disk ram1", "loop0": "a loop device whose file is on tmpfs",
	} {
		if got := deviceVolatility(filepath.Join(sys, device), maxLayers); got != want {
			t.Errorf("%s: got %q, want %q", device, got, want)
		}
	}
}
