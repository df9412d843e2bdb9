//go:build system && !race

package compat

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/test/stock"
)

// pythonScenarios returns the scenarios of the Python client. Each runs in a process of its own.
func (s *deployment) pythonScenarios(t *testing.T) (scenarios []scenario) {
	library := stock.PythonPackage(t, "rocketmq", pythonClient, "--no-deps")
	for _, name := range declared(t, pythonSource, pythonScenario) {
		scenarios = append(scenarios, scenario{name: name, run: func(t *testing.T) {
			at, env := s, []string{"PYTHONPATH=" + library, "HOME=" + t.TempDir()}
			if name == "signed" {
				at, env = startWithUsers(t, false), append(env, "SECRET=app-secret") // the C++ client has no TLS
			}
			if *apache {
				env = append(env, "APACHE=1")
			}
			at.newApp(t, "python-"+name).runPython(name, env)
		}})
	}
	return scenarios
}

func (a *app) runPython(name string, env []string) {
	a.createTopic(a.topic)
	a.createTopic("%RETRY%" + a.group) // otherwise the client finds it only after 30 s
	ctx, cancel := context.WithTimeout(a.Context(), 150*time.Second)
	defer cancel()
	command := exec.CommandContext(ctx, "python3", pythonSource, name, a.deployment.namesrv, a.topic, a.group)
	command.Env, command.Stderr = append(os.Environ(), env...), a.Output()
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	responses, err := command.StdinPipe()
	must(a, err)
	requests, err := command.StdoutPipe()
	must(a, err)
	must(a, command.Start())
	for lines := bufio.NewScanner(requests); lines.Scan(); {
		if request, ok := strings.CutPrefix(lines.Text(), "? "); ok { // other lines come from the client library
			_, _ = fmt.Fprintln(responses, a.helpPython(request)) // if the process has exited, Wait reports why
		}
	}
	must(a, command.Wait())
}

// helpPython makes a request for a scenario, where the Python client has no method for it.
func (a *app) helpPython(request string) string {
	switch verb, topic, _ := strings.Cut(request, " "); verb {
	case "route":
		a.awaitRoute(topic)
	case "offset":
		return a.committed()
	case "one-retry":
		a.limitRetries(1)
	case "reset":
		_, err := a.request(wire.ResetOffset, client.Fields{"group": a.group, "topic": a.topic, "timestamp": "0", "isForce": "true", "queueId": "-1"}, "")
		must(a, err)
	case "connections":
		response, err := a.request(wire.GetConsumerConnections, client.Fields{"consumerGroup": a.group}, "")
		must(a, err)
		return string(bytes.TrimSpace(response.Body))
	default:
		a.Fatalf("the scenario asks for %q", request)
	}
	return ""
}
