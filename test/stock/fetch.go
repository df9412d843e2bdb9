// Package stock fetches and starts Apache's own clients and servers, for the tests of the second tier.
package stock

import (
	"embed"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
)

//go:embed testdata
var files embed.FS

// Jars returns the class path of one of RocketMQ's artifacts, which Maven fetches the first time.
func Jars(t testing.TB, artifact, version string) string {
	return filepath.Join(Fetched(t, artifact+"-"+version, func(dir string) *exec.Cmd {
		pom, err := files.ReadFile("testdata/pom.xml")
		harness.Must(t, err)
		return exec.Command("mvn", "--batch-mode", "--quiet", "--file", harness.WriteFile(t, string(pom)), "dependency:copy-dependencies",
			"-Drocketmq.artifact="+artifact, "-Drocketmq.version="+version, "-DoutputDirectory="+dir)
	}), "*")
}

// PythonPackage returns the PYTHONPATH of a package, which pip fetches the first time, with further arguments.
func PythonPackage(t testing.TB, name, version string, pipArgs ...string) string {
	return Fetched(t, "pypi-"+name+"-"+version, func(dir string) *exec.Cmd {
		return exec.Command("python3", append([]string{"-m", "pip", "install", "--quiet", "--only-binary", ":all:", "--upgrade", "--target", dir,
			name + "==" + version}, pipArgs...)...)
	})
}

// Fetched returns a folder of the user's cache, which a command fills the first time.
func Fetched(t testing.TB, name string, fill func(dir string) *exec.Cmd) string {
	cache, err := os.UserCacheDir()
	harness.Must(t, err)
	dir := filepath.Join(cache, "uringmq", name)
	harness.Must(t, os.MkdirAll(dir, 0o755))
	// Downloads take turns, since Maven's own cache has no lock.
	lock, err := os.Open(filepath.Dir(dir))
	harness.Must(t, err)
	defer func() { harness.Must(t, lock.Close()) }()
	harness.Must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	complete := filepath.Join(dir, "complete")
	if _, err := os.Stat(complete); err != nil {
		harness.MustRun(t, fill(dir))
		harness.Must(t, os.WriteFile(complete, nil, 0o644))
	}
	return dir
}
