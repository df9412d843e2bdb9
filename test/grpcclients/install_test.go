//go:build system && !race

package grpcclients

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
	"github.com/uringmq/uringmq/test/stock"
)

const (
	javaVersion   = "5.2.2"
	pythonVersion = "5.1.2"
	nodeVersion   = "1.0.8"
	apacheVersion = "5.3.3"
)

func javaClient(t *testing.T) string { return stock.Jars(t, "rocketmq-client-java", javaVersion) }

// Python's and Node's clients would take any later gRPC library, so that is pinned too.
func pythonClient(t *testing.T) string {
	return stock.PythonPackage(t, "rocketmq-python-client", pythonVersion, "grpcio==1.86.1")
}

func nodeClient(t *testing.T) string {
	return filepath.Join(stock.Fetched(t, "npm-rocketmq-client-nodejs-"+nodeVersion, func(dir string) *exec.Cmd {
		return exec.Command("npm", "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund",
			"rocketmq-client-nodejs@"+nodeVersion, "@grpc/grpc-js@1.14.7")
	}), "node_modules")
}

// fetch fills the cache while there is a network.
func fetch(t *testing.T) {
	javaClient(t)
	pythonClient(t)
	nodeClient(t)
	if *apache {
		stock.Jars(t, "rocketmq-namesrv", apacheVersion)
		stock.Jars(t, "rocketmq-proxy", apacheVersion)
	}
}

// startDrivers starts a process for each client. Those that check a server's certificate trust the authority in the file ca.
func startDrivers(t *testing.T, ca string) []*driver {
	home := t.ArtifactDir() // the clients log there
	script := func(program, name, libraries string) *exec.Cmd {
		command := exec.Command(program, filepath.Join("testdata", name))
		command.Env = append(os.Environ(), libraries, "HOME="+home, "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH="+ca)
		return command
	}
	drivers := []*driver{
		startDriver(t, python, script("python3", "driver.py", "PYTHONPATH="+pythonClient(t))),
		startDriver(t, node, script("node", "driver.js", "NODE_PATH="+nodeClient(t))),
	}
	classes := t.TempDir()
	harness.MustRun(t, stock.Javac(javaClient(t), classes, "testdata/Driver.java"))
	const noNamesrv = "127.0.0.1:1" // this client uses none
	return append(drivers, startDriver(t, java, stock.Java(noNamesrv, home, classes+":"+javaClient(t), "-Drocketmq.log.level=warn", "Driver")))
}
