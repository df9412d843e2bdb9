package uring_test

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
	"github.com/uringmq/uringmq/uring"
)

var must = harness.Must

func setUp(t *testing.T, depth int) (*uring.Ring, *os.File) {
	ring, err := uring.New(depth)
	if errors.Is(err, uring.ErrUnavailable) {
		harness.Lacks(t, err)
	}
	must(t, err)
	f, err := os.Create(filepath.Join(t.TempDir(), "file"))
	must(t, err)
	t.Cleanup(func() { _, _ = ring.Close(), f.Close() })
	return ring, f
}

func waitForAll(t *testing.T, ring *uring.Ring) []uring.Completion {
	out := make([]uring.Completion, ring.Pending())
	n, err := ring.Wait(out, len(out))
	must(t, err)
	if n != len(out) {
		t.Fatalf("got %d of %d completions", n, len(out))
	}
	return out
}

func TestBatchesWrapAroundTheRing(t *testing.T) {
	const depth, rounds, size = 5, 20, 100
	ring, f := setUp(t, depth)
	block := func(n uint64) []byte { return bytes.Repeat([]byte{byte(n)}, size) }
	for first := uint64(0); first < depth*rounds; first += depth {
		for n := first; n < first+depth; n++ {
			must(t, ring.Write(int(f.Fd()), block(n), int64(n*size), uring.WriteFlags(n%2)*uring.DataSync, n))
		}
		if err := ring.Fsync(int(f.Fd()), true, 0); !errors.Is(err, uring.ErrFull) {
			t.Fatalf("a full ring returned %v", err)
		}
		must(t, ring.Submit())
		waitForAll(t, ring)
		buffers := map[uint64][]byte{}
		for n := first; n < first+depth; n++ {
			buffers[n] = make([]byte, size)
			must(t, ring.Read(int(f.Fd()), buffers[n], int64(n*size), n))
		}
		for _, c := range waitForAll(t, ring) {
			if c.Err != nil || c.N != size || !bytes.Equal(buffers[c.Tag], block(c.Tag)) {
				t.Fatalf("read %d: %+v, %v", c.Tag, c, buffers[c.Tag])
			}
		}
	}
}

func TestResultsAreThoseOfTheSystemCalls(t *testing.T) {
	ring, f := setUp(t, 4)
	_, err := f.WriteString("abc")
	must(t, err)
	must(t, ring.Read(int(f.Fd()), make([]byte, 10), 1, 0))
	must(t, ring.Read(int(f.Fd()), make([]byte, 10), 50, 1))
	must(t, ring.Write(-1, []byte("x"), 0, 0, 2))
	must(t, ring.Fsync(int(f.Fd()), false, 3))
	want := []uring.Completion{{Tag: 0, N: 2}, {Tag: 1}, {Tag: 2, Err: syscall.EBADF}, {Tag: 3}}
	for _, c := range waitForAll(t, ring) {
		if c != want[c.Tag] {
			t.Errorf("got %+v, want %+v", c, want[c.Tag])
		}
	}
	if n, err := ring.Wait(make([]uring.Completion, 1), 1); n != 0 || err != nil {
		t.Errorf("waiting on an empty ring gave %d, %v", n, err)
	}
}

func TestCloseWaitsForPendingOperations(t *testing.T) {
	ring, f := setUp(t, 1)
	must(t, ring.Write(int(f.Fd()), []byte("pending"), 0, uring.DataSync, 0))
	must(t, ring.Close())
	if data, _ := os.ReadFile(f.Name()); string(data) != "pending" {
		t.Errorf("the file holds %q", data)
	}
	if err := ring.Read(int(f.Fd()), nil, 0, 0); !errors.Is(err, os.ErrClosed) {
		t.Errorf("a closed ring returned %v", err)
	}
}

func TestNoAllocation(t *testing.T) {
	ring, f := setUp(t, 1)
	fd, buffer, out := int(f.Fd()), make([]byte, 8), make([]uring.Completion, 1)
	allocations := testing.AllocsPerRun(100, func() {
		_ = ring.Write(fd, buffer, 0, 0, 0)
		_, _ = ring.Wait(out, 1)
	})
	if allocations != 0 || out[0].N != len(buffer) {
		t.Errorf("%v allocations for %+v", allocations, out[0])
	}
}

func TestBadDepth(t *testing.T) {
	for _, depth := range []int{0, -1, uring.MaxDepth + 1} {
		if _, err := uring.New(depth); err == nil {
			t.Errorf("a depth of %d was accepted", depth)
		}
	}
}

func Example() {
	ring, err := uring.New(8)
	if err != nil {
		log.Fatal(err) // names the cause: seccomp, a sysctl, locked memory
	}
	f, err := os.Create("greeting")
	if err != nil {
		log.Fatal(err)
	}
	if err := ring.Write(int(f.Fd()), []byte("hello"), 0, uring.DataSync, 1); err != nil {
		log.Fatal(err)
	}
	done := make([]uring.Completion, 8)
	if _, err := ring.Wait(done, 1); err != nil {
		log.Fatal(err)
	}
	fmt.Println(done[0].N, done[0].Err, ring.Close(), f.Close())
}
