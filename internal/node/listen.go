package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
)

const (
	// vipDistance is how far below the broker's port clients with vipChannelEnabled connect.
	vipDistance = 2
	// maxPairAttempts bounds the search for two free ports.
	maxPairAttempts = 32
)

func (n *node) listen(ctx context.Context) (err error) {
	// The ports that were asked for come before the VIP port, which may be one of them.
	if n.NamesrvListen != "" {
		if n.namesrv, err = listen(ctx, "name server", n.NamesrvListen); err != nil {
			return err
		}
	}
	n.http, err = listen(ctx, "HTTP endpoint", n.HTTPListen)
	if n.HTTPMayMove && errors.Is(err, syscall.EADDRINUSE) {
		n.Logger.Warn("the HTTP endpoint takes a free port: give --http-listen for one that stays", "error", err)
		host, _, _ := net.SplitHostPort(n.HTTPListen) // it has been resolved
		n.http, err = listen(ctx, "HTTP endpoint", net.JoinHostPort(host, "0"))
	}
	if err != nil {
		return err
	}
	// An optional port comes last, since it too may be one that another was asked to take.
	if !n.GRPCOptional {
		if err := n.listenForGRPC(ctx); err != nil {
			return err
		}
	}
	if err := n.listenForRemoting(ctx); err != nil || !n.GRPCOptional {
		return err
	}
	return n.listenForGRPC(ctx)
}

func (n *node) listenForRemoting(ctx context.Context) error {
	_, port, _ := net.SplitHostPort(n.Listen) // listening reports a bad address
	for attempt := 1; ; attempt++ {
		own, err := listen(ctx, "broker", n.Listen)
		if err != nil {
			return err
		}
		at := addressOf(own)
		vip, err := listen(ctx, "broker", netip.AddrPortFrom(at.Addr(), at.Port()-vipDistance).String())
		switch {
		case err == nil:
			n.broker = []*net.TCPListener{own, vip}
			return nil
		case port != "0" && port != "" || attempt == maxPairAttempts:
			n.Logger.Warn("going on without the VIP port, which the dashboard uses by default", "error", err)
			n.broker = []*net.TCPListener{own}
			return nil
		}
		_ = own.Close()
	}
}

func listen(ctx context.Context, name, address string) (*net.TCPListener, error) {
	network := "tcp"
	if at, err := netip.ParseAddrPort(address); err == nil && at.Addr().Is4() {
		network = "tcp4" // or Go would take 0.0.0.0 for every IPv6 address too
	}
	listener, err := new(net.ListenConfig).Listen(ctx, network, address)
	if err != nil {
		return nil, fmt.Errorf("the %s cannot listen on %q: %w", name, address, err)
	}
	return listener.(*net.TCPListener), nil
}

func (n *node) closeListeners() {
	for _, l := range append([]*net.TCPListener{n.namesrv, n.http, n.grpcListener}, n.broker...) {
		if l != nil {
			_ = l.Close()
		}
	}
}

func addressOf(l *net.TCPListener) netip.AddrPort {
	address := l.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

func (n *node) addresses() Addresses {
	at := Addresses{Broker: addressOf(n.broker[0]), HTTP: addressOf(n.http)}
	if n.namesrv != nil {
		at.Namesrv = addressOf(n.namesrv)
	}
	if n.grpcListener != nil {
		at.GRPC = addressOf(n.grpcListener)
	}
	return at
}
