package stock

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
)

// Javac returns the command that compiles the sources into a folder.
func Javac(classPath, into string, sources ...string) *exec.Cmd {
	return exec.Command("javac", append([]string{"-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8", "-proc:none", "-cp", classPath, "-d", into}, sources...)...)
}

// Java returns the command for a JVM that keeps its files in home.
func Java(namesrv, home, classPath string, args ...string) *exec.Cmd {
	command := exec.Command("java", append([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms256m", "-Xmx1g", // these shorten the start on few cores
		"--add-opens=java.base/java.nio=ALL-UNNAMED",
		"--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
		"--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED",
		"-Dfile.encoding=UTF-8", "-Duser.home=" + home, "-Drocketmq.home.dir=" + home,
		"-Drocketmq.namesrv.addr=" + namesrv, // without it, a client looks for a public host
		"-cp", classPath,
	}, args...)...)
	command.Dir = home
	return command
}

// SilenceLogs writes logback configurations that log nothing.
func SilenceLogs(t testing.TB, home string, paths ...string) {
	harness.Must(t, os.MkdirAll(filepath.Join(home, "conf"), 0o700))
	for _, path := range paths {
		harness.Must(t, os.WriteFile(filepath.Join(home, path), []byte("<configuration/>"), 0o600))
	}
}
