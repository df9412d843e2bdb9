//go:build system && !race

package compat

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func mustRun(t *testing.T, command *exec.Cmd) {
	t.Helper()
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
}

func startUntilCleanup(t *testing.T, command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill() // it fails only if it has exited
		_ = command.Wait()         // only reports the kill
	})
}

// jars returns the class path of one of RocketMQ's artifacts, which Maven fetches the first time.
func jars(t *testing.T, artifact, version string) string {
	return filepath.Join(fetched(t, artifact+"-"+version, func(dir string) *exec.Cmd {
		return exec.Command("mvn", "--batch-mode", "--quiet", "--file", "testdata/pom.xml", "dependency:copy-dependencies",
			"-Drocketmq.artifact="+artifact, "-Drocketmq.version="+version, "-DoutputDirectory="+dir)
	}), "*")
}

// fetched returns a folder of the user's cache, which a command fills the first time.
func fetched(t *testing.T, name string, fill func(dir string) *exec.Cmd) string {
	cache, err := os.UserCacheDir()
	must(t, err)
	dir := filepath.Join(cache, "uringmq", name)
	must(t, os.MkdirAll(dir, 0o755))
	// Downloads take turns, since Maven's own cache has no lock.
	lock, err := os.Open(filepath.Dir(dir))
	must(t, err)
	defer func() { must(t, lock.Close()) }()
	must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	complete := filepath.Join(dir, "complete")
	if _, err := os.Stat(complete); err != nil {
		mustRun(t, fill(dir))
		must(t, os.WriteFile(complete, nil, 0o644))
	}
	return dir
}

func javac(classPath, into string, sources ...string) *exec.Cmd {
	return exec.Command("javac", append([]string{"-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8", "-proc:none", "-cp", classPath, "-d", into}, sources...)...)
}

// java returns the command for a JVM that keeps its files in home.
func (s *deployment) java(home, classPath string, args ...string) *exec.Cmd {
	command := exec.Command("java", append([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms256m", "-Xmx1g", // these shorten the start on few cores
		"--add-opens=java.base/java.nio=ALL-UNNAMED",
		"--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
		"--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED",
		"-Dfile.encoding=UTF-8", "-Duser.home=" + home, "-Drocketmq.home.dir=" + home,
		"-Drocketmq.namesrv.addr=" + s.namesrv, // without it, a client looks for a public host
		"-cp", classPath,
	}, args...)...)
	command.Dir = home
	return command
}

// javaScenarios compiles some folders of testdata against one version of the client, and starts
// the JVM that runs their scenarios. Runner.java describes the lines that pass to and from it.
func (s *deployment) javaScenarios(t *testing.T, version string, folders ...string) []scenario {
	home, libraries := t.TempDir(), jars(t, "rocketmq-tools", version)
	compile := javac(libraries, home)
	command := s.java(home, home+":"+libraries, append(s.secureJava(t, home), fmt.Sprint("-Dapache=", *apache), "-Dbroker="+s.broker, "-Doperator="+s.operator, "-Dproxy="+s.proxy,
		fmt.Sprint("-DtransactionTimeout=", transactionTimeout.Milliseconds()),
		fmt.Sprint("-DtransactionCheckInterval=", transactionCheckInterval.Milliseconds()),
		fmt.Sprint("-DtransactionCheckMax=", transactionCheckMax), "Main")...)
	for _, folder := range folders {
		sources, err := filepath.Glob(filepath.Join("testdata", folder, "*.java"))
		must(t, err)
		compile.Args = append(compile.Args, sources...)
		for _, source := range sources {
			command.Args = append(command.Args, strings.TrimSuffix(filepath.Base(source), ".java"))
		}
	}
	mustRun(t, compile)
	// Without the first file 4.9 logs to the console, and without the second its mqadmin does not start.
	silenceLogs(t, home, "logback.xml", "conf/logback_tools.xml")
	return startRunner(t, command)
}

// silenceLogs writes logback configurations that log nothing.
func silenceLogs(t *testing.T, home string, paths ...string) {
	must(t, os.MkdirAll(filepath.Join(home, "conf"), 0o700))
	for _, path := range paths {
		must(t, os.WriteFile(filepath.Join(home, path), []byte("<configuration/>"), 0o600))
	}
}

// startRunner starts a JVM, and returns the scenarios that it lists.
func startRunner(t *testing.T, command *exec.Cmd) []scenario {
	requests, err := command.StdinPipe()
	must(t, err)
	output, err := command.StdoutPipe()
	must(t, err)
	command.Stderr = t.Output()
	startUntilCleanup(t, command)

	var scenarios []scenario
	lines, outcomes, ended := bufio.NewScanner(output), map[string]chan string{}, make(chan struct{})
	for lines.Scan() && lines.Text() != "" {
		name, alone := strings.CutSuffix(lines.Text(), " alone")
		outcome := make(chan string, 1)
		outcomes[name] = outcome
		scenarios = append(scenarios, scenario{name, alone, func(t *testing.T) {
			_, err := fmt.Fprintln(requests, name)
			must(t, err)
			select {
			case text := <-outcome:
				if text != "ok" {
					t.Error(strings.ReplaceAll(text, `\n`, "\n"))
				}
			case <-ended:
				t.Errorf("the JVM's output ended early (%v)", lines.Err())
			}
		}})
	}
	if len(scenarios) == 0 {
		t.Fatal("the JVM listed no scenarios")
	}
	go func() {
		defer close(ended)
		for lines.Scan() {
			if name, text, _ := strings.Cut(lines.Text(), " "); outcomes[name] != nil {
				outcomes[name] <- text
			}
		}
	}()
	return scenarios
}
