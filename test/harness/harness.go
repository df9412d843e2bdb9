// Package harness holds what tests need to know of the machine that runs them.
package harness

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// Lacks ends a test that this host cannot run. A container that denies io_uring
// should not fail a user's `go test`, but in CI nothing may be skipped.
func Lacks(t testing.TB, why error) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// EachBackend runs a subtest on each real backend.
func EachBackend(t *testing.T, test func(t *testing.T, backend disk.Backend)) {
	for _, backend := range disk.Backends {
		t.Run(string(backend), func(t *testing.T) {
			d, _, err := disk.Open(t.TempDir(), backend)
			if err != nil {
				Lacks(t, err)
			}
			Must(t, d.Close())
			test(t, backend)
		})
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Files returns the contents of every file under dir, by path.
func Files(t testing.TB, dir string) map[string]string {
	files := map[string]string{}
	Must(t, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if err == nil {
			files[path] = string(data)
		} else if os.IsNotExist(err) { // a running store renamed it
			return nil
		}
		return err
	}))
	return files
}

// Patch overwrites bytes of a file in place.
func Patch(t testing.TB, path string, offset int64, data []byte) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	Must(t, err)
	_, err = f.WriteAt(data, offset)
	Must(t, errors.Join(err, f.Close()))
}

// Eventually waits for a condition. Its deadline only keeps a broken test from hanging.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
