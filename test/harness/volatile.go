package harness

import (
	"errors"
	"log"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// AllowVolatile is the variable that lets the command work on any file system. The tests' own may be tmpfs.
const AllowVolatile = "URINGMQ_ALLOW_VOLATILE"

// GRPCListen is the variable that keeps the tests' brokers off the default gRPC port.
const GRPCListen = "URINGMQ_GRPC_LISTEN"

// PrepareEnvironment sets AllowVolatile and GRPCListen for the commands that this process starts.
func PrepareEnvironment() {
	if err := errors.Join(os.Setenv(AllowVolatile, "true"), os.Setenv(GRPCListen, "127.0.0.1:0")); err != nil {
		log.Panic(err)
	}
}

// MemoryDir is t.TempDir on tmpfs.
func MemoryDir(t testing.TB) string {
	const shared = "/dev/shm"
	var mount unix.Statfs_t
	if unix.Statfs(shared, &mount) != nil || mount.Type != unix.TMPFS_MAGIC {
		Lacks(t, errors.New(shared+" is not tmpfs"))
	}
	dir, err := os.MkdirTemp(shared, "uringmq-test-") //nolint:usetesting // it must be in memory
	if err != nil {
		Lacks(t, err)
	}
	t.Cleanup(func() { Must(t, os.RemoveAll(dir)) })
	return dir
}
