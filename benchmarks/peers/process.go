package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

const (
	// timeout bounds each wait for a server: to start, to fall quiet or to delete its files.
	timeout      = 2 * time.Minute
	pollInterval = 50 * time.Millisecond
	// maxExcerpt is how much of a program's output an error quotes.
	maxExcerpt = 2000

	// A process is quiet if it uses less than quietShare of a core over quietWindow.
	quietWindow = 200 * time.Millisecond
	quietShare  = 0.22
)

// command makes a command that runs in dir, keeps its temporary files there, and dies
// with its children when ctx ends. Even if this process is killed, it does not live on.
func command(ctx context.Context, dir, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "TMPDIR="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// output runs cmd to its end, and returns its standard output.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.Bytes(), fmt.Errorf("%s failed (%w): %s", filepath.Base(cmd.Path), err, excerpt(stdout.String()+stderr.String()))
	}
	return stdout.Bytes(), nil
}

func excerpt(text string) string {
	return strings.TrimSpace(text[max(0, len(text)-maxExcerpt):])
}

// poll calls attempt until it returns nil, and gives up with its last error.
func poll(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		err := attempt(ctx)
		if err == nil || errors.Is(err, errExited) || sleep(ctx, pollInterval) != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

var errExited = errors.New("exited")

// A process is a server's, or one that it depends on.
type process struct {
	name, logFile string
	cmd           *exec.Cmd
	exited        chan struct{}
}

func startProcess(name string, cmd *exec.Cmd) (*process, error) {
	p := &process{name: name, logFile: filepath.Join(cmd.Dir, name+".out"), cmd: cmd, exited: make(chan struct{})}
	logFile, err := os.Create(p.logFile)
	if err != nil {
		return nil, err
	}
	defer func() { _ = logFile.Close() }() // the child has its own descriptor
	cmd.Stdout, cmd.Stderr = logFile, logFile
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // alive tells how it ended
		close(p.exited)
	}()
	return p, nil
}

func (p *process) pid() int { return p.cmd.Process.Pid }

func (p *process) log() string {
	text, _ := os.ReadFile(p.logFile) // a missing log is an empty one
	return string(text)
}

func (p *process) alive() error {
	select {
	case <-p.exited:
		return fmt.Errorf("%s %w (%v): %s", p.name, errExited, p.cmd.ProcessState, excerpt(p.log()))
	default:
		return nil
	}
}

// await polls for as long as the process lives.
func (p *process) await(ctx context.Context, attempt func(context.Context) error) error {
	return poll(ctx, func(ctx context.Context) error {
		if err := p.alive(); err != nil {
			return err
		}
		return attempt(ctx)
	})
}

func (p *process) awaitLog(ctx context.Context, text string) error {
	return p.await(ctx, func(context.Context) error {
		if log := p.log(); !strings.Contains(log, text) {
			return fmt.Errorf("%s did not get ready: %s", p.name, excerpt(log))
		}
		return nil
	})
}

// awaitQuiet returns once the process has finished what a run left it to do.
func (p *process) awaitQuiet(ctx context.Context) error {
	return p.await(ctx, func(ctx context.Context) error {
		before, beforeErr := cpuSeconds(p.pid())
		sleepErr := sleep(ctx, quietWindow)
		after, afterErr := cpuSeconds(p.pid())
		if err := errors.Join(beforeErr, sleepErr, afterErr); err != nil {
			return fmt.Errorf("%s did not fall quiet: %w", p.name, err)
		}
		if share := (after - before) / quietWindow.Seconds(); share >= quietShare {
			return fmt.Errorf("%s did not fall quiet: it uses %.0f%% of a core", p.name, 100*share)
		}
		return nil
	})
}

func (p *process) signal(s syscall.Signal) {
	_ = p.cmd.Process.Signal(s) // it fails only if it is gone, which alive reports
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

func cpuSeconds(pid int) (float64, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	stat, err := proc.Stat()
	return stat.CPUTime(), err
}

// watchMemory samples resident memory, without the page cache, until the returned function is called for the peak.
func (p *process) watchMemory() (peak func() int64) {
	ctx, stop := context.WithCancel(context.Background())
	result := make(chan int64)
	go func() {
		var highest uint64
		for watching := true; watching; watching = sleep(ctx, pollInterval) == nil {
			// A process that is gone has no status, and its failure shows elsewhere.
			if proc, err := procfs.NewProc(p.pid()); err == nil {
				status, _ := proc.NewStatus()
				highest = max(highest, status.RssAnon)
			}
		}
		result <- int64(highest)
	}()
	return func() int64 {
		stop()
		return <-result
	}
}
