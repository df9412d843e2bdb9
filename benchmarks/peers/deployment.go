package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// A deployment is the folder and the processes of one server. Its programs run in
// that folder and are given relative paths, which need no quoting in their settings.
type deployment struct {
	dir string
	// flush is the phase's mode.
	flush string
	// installed is what the peer's install returned.
	installed string
	uringmq   string
	processes []*process
	// slave is nil for a lone broker.
	slave *deployment
	// network is nil if the processes are in the host's.
	network network
}

// addSlave makes a folder for the broker's slave.
func (s *deployment) addSlave() error {
	s.slave = &deployment{dir: filepath.Join(s.dir, "slave"), flush: s.flush, installed: s.installed, uringmq: s.uringmq}
	return os.Mkdir(s.slave.dir, 0o777)
}

func (s *deployment) start(name string, cmd *exec.Cmd) (*process, error) {
	p, err := startProcess(name, cmd)
	if err == nil {
		s.processes = append(s.processes, p)
	}
	return p, err
}

// broker is the process that was started last.
func (s *deployment) broker() *process { return s.processes[len(s.processes)-1] }

// brokers is the broker and its slave, if it has one.
func (s *deployment) brokers() []*process {
	if s.slave == nil {
		return []*process{s.broker()}
	}
	return []*process{s.broker(), s.slave.broker()}
}

func (s *deployment) signal(signal syscall.Signal) {
	for _, p := range s.brokers() {
		p.signal(signal)
	}
}

func (s *deployment) awaitQuiet(ctx context.Context) (err error) {
	for _, p := range s.brokers() {
		err = errors.Join(err, p.awaitQuiet(ctx))
	}
	return err
}

func (s *deployment) close() (err error) {
	if s.slave != nil {
		err = s.slave.close()
	}
	for _, p := range s.processes {
		p.kill()
	}
	if s.network != nil {
		close(s.network)
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}

func (s *deployment) writeLines(name string, lines ...string) error {
	return os.WriteFile(filepath.Join(s.dir, name), []byte(strings.Join(lines, "\n")+"\n"), 0o666)
}

// java makes a command for the installed jars that writes nothing outside the deployment.
func (s *deployment) java(ctx context.Context, options []string, mainAndArgs ...string) *exec.Cmd {
	common := []string{
		"-cp", s.dir + ":" + filepath.Join(s.installed, "*"), "-XX:+UseG1GC", "-XX:-UsePerfData",
		"-Duser.home=" + s.dir, "-Djava.io.tmpdir=" + s.dir, "-Djava.net.preferIPv4Stack=true",
	}
	return command(ctx, s.dir, "java", slices.Concat(common, options, mainAndArgs)...)
}

// diskUse adds up the blocks of the files under a folder of the deployment.
func (s *deployment) diskUse(folder string) (bytes int64) {
	// Files come and go during the walk, so its errors mean nothing.
	_ = filepath.WalkDir(filepath.Join(s.dir, folder), func(path string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Lstat(path, &stat) == nil {
			bytes += stat.Blocks * 512
		}
		return nil
	})
	return bytes
}

// awaitDiskUse waits for the broker to delete files.
func (s *deployment) awaitDiskUse(ctx context.Context, folder string, limit int64) error {
	return s.broker().await(ctx, func(context.Context) error {
		if use := s.diskUse(folder); use > limit {
			return fmt.Errorf("%s still keeps %d MiB in %s", s.broker().name, use>>20, folder)
		}
		return nil
	})
}

// freePorts returns the first of count ports in a row that are free on loopback.
func freePorts(count int) (first int, err error) {
	for range 100 {
		if first, err = tryPorts(count); err == nil {
			return first, nil
		}
	}
	return 0, fmt.Errorf("find %d free ports: %w", count, err)
}

func tryPorts(count int) (first int, err error) {
	for i := range count {
		listener, err := net.Listen("tcp", loopback(first+i))
		if err != nil {
			return 0, err
		}
		defer func() { _ = listener.Close() }() // nothing was accepted
		if i == 0 {
			first = listener.Addr().(*net.TCPAddr).Port
		}
	}
	return first, nil
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
