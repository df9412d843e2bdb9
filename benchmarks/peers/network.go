package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"

	"golang.org/x/sys/unix"
)

// A network is a network namespace with nothing but loopback. RocketMQ's proxy listens on every address, whatever its settings.
type network chan func()

func newNetwork() (network, error) {
	n, ready := make(network), make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so that the thread ends with its namespace
		err := isolateThread()
		ready <- err
		if err != nil {
			return
		}
		for work := range n {
			work()
		}
	}()
	if err := <-ready; err != nil {
		return nil, fmt.Errorf("cannot make a network namespace, which needs root or `unshare --map-root-user`: %w", err)
	}
	return n, nil
}

func isolateThread() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	device, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	device.SetUint16(unix.IFF_UP)
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return errors.Join(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, device), unix.Close(socket))
}

// do runs work so that the sockets and the processes that it makes are in the namespace.
func (n network) do(work func() error) error {
	done := make(chan error)
	n <- func() { done <- work() }
	return <-done
}

func (n network) dial(ctx context.Context, address string) (conn net.Conn, err error) {
	err = n.do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
		return err
	})
	return conn, err
}
