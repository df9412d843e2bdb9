// Package child runs `uringmq serve` or `uringmq namesrv` as a child process, for the benchmark and for tests.
package child

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// timeout is how long a broker may take to start or to stop.
	timeout = 60 * time.Second
	// maxLog is how much of a broker's output is kept.
	maxLog = 1 << 20
)

// Command returns the command for a broker on dir, with free ports on loopback.
// It takes no settings from the environment, where those of a real broker may be.
// Its store is temporary, so any file system will do.
func Command(executable, dir string, flags ...string) *exec.Cmd {
	const anyPort = "127.0.0.1:0"
	args := []string{"serve", "--dir", dir, "--allow-volatile", "--listen", anyPort, "--namesrv-listen", anyPort, "--http-listen", anyPort}
	command := exec.Command(executable, append(args, flags...)...)
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "URINGMQ_") || strings.HasPrefix(variable, "NAMESRV_ADDR=")
	})
	// An earlier release would refuse the flag, but only warns of the variable.
	command.Env = append(command.Env, "URINGMQ_GRPC_LISTEN="+anyPort)
	return command
}

// A Process is a running broker.
type Process struct {
	// The addresses that it listens on. Namesrv is a list if it registers elsewhere, with its own first.
	Broker, Namesrv, HTTP, GRPC string

	command *exec.Cmd
	output  output
	exited  chan struct{}
	exitErr error
}

var readyLine = regexp.MustCompile(`msg=ready (?:file=\S+ )?(?:broker=(\S+) )?namesrv=(\S+)(?: http=(\S+))?(?: grpc=(\S+))?\n`)

// Start runs command and returns once the broker is ready.
func Start(ctx context.Context, command *exec.Cmd) (*Process, error) {
	p := &Process{command: command, exited: make(chan struct{})}
	p.output.ready = make(chan []string, 1)
	command.Stderr = &p.output
	// In a group of its own it does not see the terminal's Ctrl-C, and it never outlives this process.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := command.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.exitErr = command.Wait()
		close(p.exited)
	}()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	select {
	case match := <-p.output.ready:
		p.Broker, p.Namesrv, p.HTTP, p.GRPC = match[1], match[2], match[3], match[4]
		return p, nil
	case <-p.exited:
		return nil, fmt.Errorf("the broker did not start (%w): %s", p.exitErr, p.Log())
	case <-ctx.Done():
		p.Kill()
		return nil, fmt.Errorf("the broker did not get ready (%w): %s", ctx.Err(), p.Log())
	}
}

// Pid is the process's id.
func (p *Process) Pid() int { return p.command.Process.Pid }

// Signal sends a signal, and does not wait for its effect.
func (p *Process) Signal(signal syscall.Signal) error { return p.command.Process.Signal(signal) }

// Stop sends SIGTERM, and returns nil if the broker then exits with status 0.
func (p *Process) Stop() error {
	_ = p.command.Process.Signal(syscall.SIGTERM) // if it is gone, exitErr says how
	select {
	case <-p.exited:
	case <-time.After(timeout):
		p.Kill()
	}
	if p.exitErr != nil {
		return fmt.Errorf("the broker did not stop cleanly (%w): %s", p.exitErr, p.Log())
	}
	return nil
}

// Kill is kill -9.
func (p *Process) Kill() {
	_ = p.command.Process.Kill() // it fails only if it is gone
	<-p.exited
}

// Log is what the broker has logged so far.
func (p *Process) Log() string {
	p.output.mu.Lock()
	defer p.output.mu.Unlock()
	return string(p.output.text)
}

type output struct {
	mu       sync.Mutex
	text     []byte
	ready    chan []string
	wasReady bool
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text = append(o.text, b[:min(len(b), maxLog-len(o.text))]...)
	if !o.wasReady {
		if match := readyLine.FindStringSubmatch(string(o.text)); match != nil {
			o.wasReady = true
			o.ready <- match
		}
	}
	return len(b), nil
}
