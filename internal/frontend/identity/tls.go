package identity

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/base/escape"
)

const (
	dialTimeout = 10 * time.Second
	// tlsHandshake is the first byte of every TLS connection. A frame that began with it would be too long.
	tlsHandshake = 0x16
	// maxHandshakeBytes holds a long chain of certificates. Go alone would buffer 256 KiB for any stranger.
	maxHandshakeBytes = 32 << 10
)

// A Mode says whether a listener with a certificate also takes plain connections.
type Mode string

// RocketMQ's modes.
const (
	Enforcing  Mode = "enforcing"
	Permissive Mode = "permissive"
)

// Modes lists them.
var Modes = []Mode{Enforcing, Permissive}

// ErrHandshake means that a server is there, but that TLS with it has failed.
var ErrHandshake = errors.New("no TLS connection")

var errPlain = errors.New("it does not speak TLS, and --tls-mode is enforcing")

// UsesTLS reports whether Dial does.
func (id *Identity) UsesTLS() bool {
	switch {
	case id == nil:
		return false
	case id.source.TLS != nil:
		return *id.source.TLS
	}
	return id.source.Cert+id.source.CA+id.source.ServerName != ""
}

// ClientConfig is for one connection, since the next may come after a reload.
func (id *Identity) ClientConfig() *tls.Config {
	m := id.current.Load()
	return &tls.Config{
		RootCAs: m.authorities, ServerName: id.source.ServerName, MinVersion: tls.VersionTLS12,
		// Unlike Certificates, this shows one that the server will not like, which then says why.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &m.certificate, nil },
	}
}

// Dial connects to a broker, a name server or a replica.
func (id *Identity) Dial(ctx context.Context, address string) (net.Conn, error) {
	// The address may be from a route, and the dialler's errors would repeat it as it is.
	if escape.Line(address) != address {
		return nil, fmt.Errorf("the address %q has control characters", address)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil || !id.UsesTLS() {
		return socket, err
	}
	config := id.ClientConfig()
	host, _, _ := net.SplitHostPort(address) // it has been dialled
	config.ServerName = cmp.Or(config.ServerName, host)
	secured := stream{tls.Client(socket, config)}
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("%w with %s: %w", ErrHandshake, address, err)
	}
	return secured, nil
}

// Accept runs a server's handshake, within the socket's deadline. For a plain client it returns the socket itself.
func (id *Identity) Accept(socket *net.TCPConn, mode Mode, needsCertificate bool) (net.Conn, error) {
	first, err := peek(socket)
	silent := errors.Is(err, os.ErrDeadlineExceeded)
	switch {
	case mode == Permissive && (silent || err == nil && first != tlsHandshake): // a client of TLS speaks at once
		return socket, nil
	case err != nil:
		return nil, io.EOF // it has said nothing, like a probe of the port
	case first != tlsHandshake:
		return nil, errPlain
	}
	clientAuth := tls.NoClientCert
	if needsCertificate {
		clientAuth = tls.RequireAndVerifyClientCert
	}
	secured, err := id.handshake(socket, clientAuth)
	if err != nil {
		return nil, fmt.Errorf("the TLS handshake has failed: %w", err)
	}
	return stream{secured}, nil
}

// handshake also returns the connection if it fails.
func (id *Identity) handshake(socket net.Conn, clientAuth tls.ClientAuthType) (*tls.Conn, error) {
	limited := &handshakeConn{Conn: socket, left: maxHandshakeBytes}
	secured := tls.Server(limited, id.serverConfig(clientAuth))
	err := secured.HandshakeContext(context.Background())
	limited.done = true
	return secured, err
}

// A handshakeConn reads only so much until the handshake is done.
type handshakeConn struct {
	net.Conn
	left int
	done bool
}

func (c *handshakeConn) Read(b []byte) (int, error) {
	if c.done {
		return c.Conn.Read(b)
	}
	if c.left == 0 {
		return 0, fmt.Errorf("the client has sent %d bytes, which is the limit", maxHandshakeBytes)
	}
	n, err := c.Conn.Read(b[:min(len(b), c.left)])
	c.left -= n
	return n, err
}

// serverConfig is for one connection, since the next may come after a reload.
func (id *Identity) serverConfig(clientAuth tls.ClientAuthType) *tls.Config {
	m := id.current.Load()
	return &tls.Config{
		Certificates: []tls.Certificate{m.certificate}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true,
		ClientAuth: clientAuth, ClientCAs: m.authorities,
	}
}

// peek waits for the first byte, and leaves it in the socket.
func peek(socket *net.TCPConn) (byte, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	first, n := make([]byte, 1), 0
	err = raw.Read(func(fd uintptr) bool {
		var failure error
		n, _, failure = unix.Recvfrom(int(fd), first, unix.MSG_PEEK)
		return !errors.Is(failure, unix.EAGAIN)
	})
	if err == nil && n < 1 {
		err = io.EOF
	}
	return first[0], err
}

// A stream is TLS that closes at once. A farewell can wait for a stalled peer, and every frame has its own length.
type stream struct{ *tls.Conn }

func (s stream) Close() error { return s.NetConn().Close() }

// Binding is the same at both ends of one TLS connection and of no other. A plain connection has none.
func Binding(conn net.Conn) ([]byte, error) {
	secured, ok := conn.(stream)
	if !ok {
		return nil, nil
	}
	state := secured.ConnectionState()
	return state.ExportKeyingMaterial("EXPORTER-Channel-Binding", nil, 32) // RFC 9266
}
