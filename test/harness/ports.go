package harness

import (
	"fmt"
	"syscall"
	"testing"
)

// ReservePorts returns the first of count loopback ports in a row that stay free for the
// test's servers, also between their lives. A port that was merely found free could
// be given to any other listener or outgoing connection before its server starts.
func ReservePorts(t testing.TB, count int) (first int) {
	t.Helper()
	// A broker also asks for the port two below its own. So no other test's broker may get the next two.
	const guards = 2
	for range 100 {
		// The search goes down from the kernel's choice, so that it cannot pass the highest port.
		first = reserve(t, 0)
		reserved := 1
		for first != 0 && reserved < count+guards && reserve(t, first-1) != 0 {
			first, reserved = first-1, reserved+1
		}
		if first != 0 && reserved == count+guards {
			return first
		}
	}
	t.Fatalf("found no %d free ports in a row", count)
	return 0
}

// ReserveAddress returns a loopback address with one such port.
func ReserveAddress(t testing.TB) string { return fmt.Sprint("127.0.0.1:", ReservePorts(t, 1)) }

// reserve binds a port without listening, and returns 0 if it is taken. The kernel then hands the port to
// nobody, but a server that asks for it by number with SO_REUSEADDR, as Go's and Java's do, can listen on it.
func reserve(t testing.TB, port int) int {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	Must(t, err)
	t.Cleanup(func() { Must(t, syscall.Close(socket)) })
	if syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}) != nil {
		return 0
	}
	// Setting this only now keeps two reservations from sharing a port.
	Must(t, syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	address, err := syscall.Getsockname(socket)
	Must(t, err)
	return address.(*syscall.SockaddrInet4).Port
}
