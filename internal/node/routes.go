package node

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/uringmq/uringmq/internal/cluster/namesrv"
	"github.com/uringmq/uringmq/internal/cluster/namesrv/registrar"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxIdentityLength leaves a cluster's name room to be part of a topic's.
const maxIdentityLength = 100

func (c *Config) checkIdentity() error {
	for what, name := range map[string]string{"cluster": c.Cluster, "broker": c.BrokerName} {
		if name == "" || len(name) > maxIdentityLength || strings.ContainsFunc(name, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
			return fmt.Errorf("the %s name is %q: it must have 1 to %d bytes, and no spaces or control characters", what, name, maxIdentityLength)
		}
	}
	if c.NamesrvListen == "" && len(c.Namesrvs) == 0 {
		return errors.New("the broker has no name server: give --namesrv or --namesrv-listen")
	}
	return nil
}

// openRoutes makes the registrar and the built-in name server, which outlive each
// broker. The context that it returns ends after ctx or the loss of the broker's name,
// once the node has left the routes.
func (n *node) openRoutes(ctx context.Context) (routed context.Context, closeRoutes func(), err error) {
	address, err := n.advertise(ctx)
	if err != nil {
		return nil, nil, err
	}
	if n.storeHost.Addr().IsLoopback() && slices.ContainsFunc(n.Namesrvs, isElsewhere) {
		n.Logger.Warn("the routes will have a loopback address, which other machines cannot use: see --listen and --advertise", "address", address)
	}
	if n.namesrv != nil {
		n.names = namesrv.New(n.Logger)
		limitNames(n.names, n.Memory/16, " (--memory)")
	}
	config := registrar.Config{
		Cluster: n.Cluster, Broker: n.BrokerName, Address: address, Namesrvs: n.Namesrvs, Builtin: n.names, Identity: n.guard.own, Logger: n.Logger,
		RetryInterval: n.RetryInterval, AskTimeout: n.AskTimeout,
	}
	n.routes, n.directory = registrar.New(config), registrar.NewDirectory(config)
	ctx, stop := context.WithCancel(ctx)
	routed, left := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() {
		select {
		case <-ctx.Done():
		case <-n.routes.Lost():
			stop()
		}
		n.routes.Close()
		left()
	})
	n.serveNames = sync.OnceFunc(func() {
		if n.names != nil {
			running.Go(func() { server.Serve(ctx, n.namesrv, n.guard.namesrvOptions(n.server), n.names.Open) })
		}
	})
	return routed, func() {
		stop()
		n.announcing.Wait()
		running.Wait()
		n.directory.Close()
	}, nil
}

// withStore adds the store's identity to a role, so that name servers can tell its replicas from other brokers.
func withStore(role registrar.Role, s *store.Store) registrar.Role {
	history := s.Replication().History()
	// Only a hash is published, since the id is part of the index's secret seed.
	sum := sha256.Sum256(history.StoreID[:])
	role.Store = hex.EncodeToString(sum[:16])
	role.MayBeImported = history.Start > 0 // an imported log begins after its source's
	return role
}

// advertise returns the broker's address in routes, and sets storeHost, which goes into records and so must be an IP address.
func (n *node) advertise(ctx context.Context) (string, error) {
	n.storeHost = addressOf(n.broker[0])
	if n.Advertise == "" {
		if n.storeHost.Addr().IsUnspecified() && len(n.Namesrvs) > 0 {
			return "", fmt.Errorf("the broker listens on every address (%s): give --advertise the one that clients are to use", n.Listen)
		}
		return n.storeHost.String(), nil
	}
	host, port := splitAdvertised(n.Advertise, n.storeHost.Port())
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 || host == "" {
		return "", fmt.Errorf("--advertise is %q: give a host, or host:port with a port from 1 to 65535", n.Advertise)
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return "", fmt.Errorf("--advertise is %q: %w", n.Advertise, err)
	}
	ip := ips[max(slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Unmap().Is4() }), 0)].Unmap()
	if ip.IsUnspecified() {
		return "", fmt.Errorf("--advertise is %q, to which no client can connect", n.Advertise)
	}
	n.storeHost = netip.AddrPortFrom(ip, uint16(number))
	return net.JoinHostPort(host, port), nil
}

// splitAdvertised takes host:port, or a host alone.
func splitAdvertised(address string, defaultPort uint16) (host, port string) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return strings.Trim(address, "[]"), strconv.Itoa(int(defaultPort))
	}
	return host, port
}

func isElsewhere(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return host != "localhost" && !net.ParseIP(host).IsLoopback()
}

// namesrvList is every name server that has this broker, as RocketMQ writes such a list.
func (n *node) namesrvList() string {
	var list []string
	if n.namesrv != nil {
		list = append(list, addressOf(n.namesrv).String())
	}
	return strings.Join(append(list, n.Namesrvs...), ";")
}
