//go:build system && !race

package compat

import (
	"bufio"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
	"github.com/uringmq/uringmq/test/stock"
)

// java returns the command for a JVM that keeps its files in home.
func (s *deployment) java(home, classPath string, args ...string) *exec.Cmd {
	return stock.Java(s.namesrv, home, classPath, args...)
}

// javaScenarios compiles some folders of testdata against one version of the client, and starts
// the JVM that runs their scenarios. Runner.java describes the lines that pass to and from it.
func (s *deployment) javaScenarios(t *testing.T, version string, folders ...string) []scenario {
	home, libraries := t.TempDir(), stock.Jars(t, "rocketmq-tools", version)
	compile := stock.Javac(libraries, home)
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
	harness.MustRun(t, compile)
	// Without the first file 4.9 logs to the console, and without the second its mqadmin does not start.
	stock.SilenceLogs(t, home, "logback.xml", "conf/logback_tools.xml")
	return startRunner(t, command)
}

// startRunner starts a JVM, and returns the scenarios that it lists.
func startRunner(t *testing.T, command *exec.Cmd) []scenario {
	requests, err := command.StdinPipe()
	must(t, err)
	output, err := command.StdoutPipe()
	must(t, err)
	command.Stderr = t.Output()
	harness.StartUntilCleanup(t, command)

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
