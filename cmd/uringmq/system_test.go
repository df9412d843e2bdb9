//go:build system

// These tests need root. They mount file systems of their own, and touch no other.

package main

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
)

func run(t *testing.T, program string, args ...string) {
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %v: %v: %s", program, args, err, output)
	}
}

// A volume is a mounted file system of one test.
type volume struct {
	t    *testing.T
	dir  string
	args []string
}

func mount(t *testing.T, args ...string) *volume {
	v := &volume{t: t, dir: t.TempDir(), args: args}
	run(t, "mount", append(args, v.dir)...)
	t.Cleanup(v.unmount)
	return v
}

// unmount waits for the I/O of a process that was just killed.
func (v *volume) unmount() {
	harness.Eventually(v.t, "the volume can be unmounted", func() bool { return !errors.Is(unix.Unmount(v.dir, 0), unix.EBUSY) })
}

func eachImage(t *testing.T, test func(*testing.T, *volume)) {
	for _, fileSystem := range []string{"ext4", "xfs"} {
		t.Run(fileSystem, func(t *testing.T) {
			image := filepath.Join(t.TempDir(), "image")
			must(t, errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, 320<<20)))
			run(t, "mkfs."+fileSystem, "-q", image)
			test(t, mount(t, "-o", "loop", image))
		})
	}
}

// cutOff stops the file system without flushing its journal, as a power cut would.
func (v *volume) cutOff() error {
	const shutdown, noLogFlush = 0x8004587D, 2 // FS_IOC_SHUTDOWN
	fd, err := unix.Open(v.dir, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	var mine, parents unix.Stat_t
	if err := errors.Join(unix.Fstat(fd, &mine), unix.Stat(filepath.Dir(v.dir), &parents)); err != nil || mine.Dev == parents.Dev {
		return errors.Join(err, errors.New("the image is not mounted, so this would stop another file system"))
	}
	return unix.IoctlSetPointerInt(fd, shutdown, noLogFlush)
}

func TestSystemPowerCutsOnRealFileSystems(t *testing.T) {
	for _, mode := range []string{"sync", "async"} {
		t.Run(mode, func(t *testing.T) {
			harness.EachBackend(t, func(t *testing.T, backend disk.Backend) {
				eachImage(t, func(t *testing.T, v *volume) {
					w, dir := newOracle(t), filepath.Join(v.dir, "new", "store")
					serve := func() *child.Process {
						codec := []string{"off", "off", "s2", "zstd", "off"}[w.rounds]
						return start(t, serveCommandOn(dir, "--io", string(backend), "--flush", mode, "--segment-size", "1MiB", "--compress", codec))
					}
					broker := serve()
					for round := range 4 {
						var err error
						// Unlike a power cut, the ioctl leaves the broker running, and ext4
						// can report success for a sync that the ioctl is destroying.
						w.load(broker, 2000+round*337, func() {
							w.mu.Lock()
							w.ignoring = true
							w.mu.Unlock()
							err = v.cutOff()
						})
						w.ignoring = false
						must(t, err)
						broker.Kill()
						v.unmount()
						run(t, "mount", append(v.args, v.dir)...)
						broker = serve()
						w.check(broker, mode != "sync")
					}
					must(t, broker.Stop())
					run(t, "uringmq", "verify", "--dir", dir)
				})
			})
		})
	}
}

// fill takes all the space that is left, down to the last block.
func (v *volume) fill(name string) (path string) {
	path = filepath.Join(v.dir, name)
	f, err := os.Create(path)
	if disk.IsFull(err) {
		return path
	}
	must(v.t, err)
	for size, end := int64(16<<20), int64(0); size >= 512; size /= 2 {
		for err = nil; err == nil; end += size {
			if err = unix.Fallocate(int(f.Fd()), 0, end, size); err != nil {
				end -= size
			}
		}
	}
	_ = f.Close()
	return path
}

func TestSystemAFullFileSystem(t *testing.T) {
	for _, codec := range []string{"off", "s2"} {
		t.Run(codec, func(t *testing.T) { fillFileSystems(t, "--compress", codec) })
	}
}

func fillFileSystems(t *testing.T, flags ...string) {
	test := func(t *testing.T, v *volume) {
		ctx, dir, q := t.Context(), filepath.Join(v.dir, "store"), client.Queue{Topic: "t"}
		broker := start(t, serveCommandOn(dir, flags...))
		body := make([]byte, 40_000)
		_, _ = rand.Read(body) // it never fails
		conn, stored := dial(t, broker.Broker), 0
		send := func() error {
			_, err := conn.Send(ctx, q, nil, body)
			if err == nil {
				stored++
			}
			return err
		}
		must(t, send())
		ballast := v.fill("ballast")
		for send() == nil {
		}
		commit := q.Request(wire.UpdateConsumerOffset)
		commit.Fields["consumerGroup"] = "g"
		for round, stop := range []func(){broker.Kill, func() { must(t, broker.Stop()) }} {
			v.fill("crumbs" + strconv.Itoa(round))
			if err := send(); !client.HasCode(err, wire.Unavailable) || !strings.Contains(err.Error(), "no space left") {
				t.Fatalf("a send on a full disk got %v", err)
			}
			commit.Fields["commitOffset"] = strconv.Itoa(round + 1)
			_, err := conn.Do(ctx, commit)
			must(t, err)
			stop()
			broker = start(t, serveCommandOn(dir, flags...))
			conn = dial(t, broker.Broker)
			for from := 0; from < stored; {
				pulled, err := conn.Pull(ctx, q.PullRequest(int64(from), 1000, "*", 0))
				from += len(pulled.Records)
				if err != nil || len(pulled.Records) == 0 {
					t.Fatalf("offset %d of %d cannot be pulled: %v\n%s", from, stored, err, broker.Log())
				}
			}
		}
		must(t, os.Remove(ballast))
		freed := time.Now()
		harness.Eventually(t, "sends succeed again", func() bool { return send() == nil })
		t.Logf("sends succeeded %v after space returned", time.Since(freed).Round(time.Millisecond))
		must(t, broker.Stop())
		run(t, "uringmq", "verify", "--dir", dir)
	}
	eachImage(t, test)
	t.Run("tmpfs", func(t *testing.T) { test(t, mount(t, "-t", "tmpfs", "-o", "size=128m", "tmpfs")) })
}

// survivesKill runs the load on a broker, and returns its first log line.
func survivesKill(t *testing.T, program, dir string) string {
	serve := func() *child.Process { return start(t, child.Command(program, dir, "--segment-size", "1MiB")) }
	w, broker := newOracle(t), serve()
	w.load(broker, 3000, broker.Kill)
	broker = serve()
	w.check(broker, false)
	must(t, broker.Stop())
	first, _, _ := strings.Cut(broker.Log(), "\n")
	t.Log(first)
	return first
}

func expectError(t *testing.T, program, dir, backend, words string) {
	if _, err := child.Start(t.Context(), child.Command(program, dir, "--io", backend)); err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("--io %s gave %v", backend, err)
	}
}

func TestSystemFileSystemsInMemory(t *testing.T) {
	t.Run("tmpfs", func(t *testing.T) {
		survivesKill(t, "uringmq", mount(t, "-t", "tmpfs", "-o", "size=128m", "tmpfs").dir)
	})
	t.Run("ramfs, which has no O_DIRECT", func(t *testing.T) {
		dir := mount(t, "-t", "ramfs", "ramfs").dir
		if first := survivesKill(t, "uringmq", dir); !strings.Contains(first, "backend=pagecache") || !strings.Contains(first, "O_DIRECT") {
			t.Error("the first line must name the backend and the cause")
		}
		expectError(t, "uringmq", dir, "direct", "O_DIRECT")
	})
	t.Run("only the log on ramfs", func(t *testing.T) {
		dir := t.TempDir()
		must(t, os.Symlink(mount(t, "-t", "ramfs", "ramfs").dir, filepath.Join(dir, "commitlog")))
		if first := survivesKill(t, "uringmq", dir); !strings.Contains(first, "backend=pagecache") {
			t.Error("the backend must suit the log's file system")
		}
		run(t, "uringmq", "backup", "--dir", dir, "--to", filepath.Join(t.TempDir(), "copy"))
	})
}

func init() {
	confined := func(confine func() error) func() {
		return func() {
			if err := confine(); err != nil {
				panic(err)
			}
			main()
		}
	}
	programs["uringmq-under-seccomp"] = confined(denyIOUring)
	programs["uringmq-with-64KiB-locked"] = confined(func() error { return limitLockedMemory(64 << 10) })
	programs["uringmq-with-8KiB-locked"] = confined(func() error { return limitLockedMemory(8 << 10) })
}

// denyIOUring does to the three io_uring calls what Docker's default profile does.
func denyIOUring() error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: unix.SYS_IO_URING_SETUP, Jf: 2},
		{Code: unix.BPF_JMP | unix.BPF_JGT | unix.BPF_K, K: unix.SYS_IO_URING_REGISTER, Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

// limitLockedMemory also gives up root, to whom the limit does not apply.
func limitLockedMemory(bytes uint64) error {
	const nobody = 65534
	return errors.Join(unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: bytes, Max: bytes}), syscall.Setuid(nobody))
}

func TestSystemIOUringDeniedBySeccomp(t *testing.T) {
	dir := t.TempDir()
	if first := survivesKill(t, "uringmq-under-seccomp", dir); !strings.Contains(first, "backend=direct") || !strings.Contains(first, "seccomp") {
		t.Error("the first line must name the backend and the cause")
	}
	expectError(t, "uringmq-under-seccomp", dir, "uring", "seccomp")
}

// Whether rings count as locked memory depends on the kernel, so either backend is right.
func TestSystemLittleLockedMemory(t *testing.T) {
	for _, program := range []string{"uringmq-with-64KiB-locked", "uringmq-with-8KiB-locked"} {
		dir := t.TempDir()
		must(t, errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o777)))
		if first := survivesKill(t, program, dir); !strings.Contains(first, "backend=uring") && !strings.Contains(first, "locked-memory limit") {
			t.Error("the first line must name the cause of a step down")
		}
	}
}
