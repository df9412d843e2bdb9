package replica

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"
)

// Clients serves the gRPC connections that followers relay. Only a replica is believed about a client's address, so they come by the replica port.
type Clients interface {
	IsServing() bool
	// ServeRelayed returns when the connection has ended. Stream is the client's bytes, which come over tcp.
	ServeRelayed(tcp *net.TCPConn, stream net.Conn, client netip.AddrPort)
}

// DialForClient returns a connection that the leader at a replica address serves as the client's own.
func (m *Member) DialForClient(ctx context.Context, leader string, client netip.AddrPort) (net.Conn, error) {
	// A node that knows no relays takes this for a request for its status.
	c, w, err := m.call(ctx, leader, hello{StatusOnly: true, Client: client})
	if err != nil {
		return nil, err
	}
	if w.Result != relaying {
		c.close()
		return nil, fmt.Errorf("the node at %s serves no gRPC clients now", leader)
	}
	_ = c.socket.SetDeadline(time.Time{}) // if it is closed, the next read says so
	return c.socket, nil
}

// relay needs no bytes from c's buffer, since the caller sends nothing between its hello and the welcome.
func (p port) relay(socket net.Conn, c *conn, client netip.AddrPort) {
	tcp, isTCP := socket.(*net.TCPConn)
	if clients := p.node.Clients; clients == nil || !isTCP || !clients.IsServing() {
		c.respond(notLeading)
	} else if c.welcome(welcome{Result: relaying}) == nil {
		clients.ServeRelayed(tcp, c.socket, client)
	}
}

// GRPCAddresses returns the gRPC ports of the followers that are connected.
func (l *Leader) GRPCAddresses() (addresses []string) {
	l.followers.each(func(_ Node, f *followerState) {
		if f.conn != nil && f.grpc != "" {
			addresses = append(addresses, f.grpc)
		}
	})
	return addresses
}
