package identity

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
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
	// maxHandshakeBytes holds a long chain of certificates. Go alone would buffer 256 KiB for any client.
	// It also exceeds the largest record, so it bounds what a server reads before each piece of data.
	maxHandshakeBytes = 32 << 10
)

// A Mode says whether a listener with a certificate also takes plain connections.
type Mode string

// RocketMQ's modes.
const (
	Enforcing  Mode = "enforcing"
	Permissive Mode = "permissive"
)

// Modes lists the valid modes.
var Modes = []Mode{Enforcing, Permissive}

// ErrHandshake means that a server is there, but that TLS with it has failed.
var ErrHandshake = errors.New("no TLS connection")

var errPlain = errors.New("it does not speak TLS, and --tls-mode is enforcing")

// UsesTLS reports whether Dial connects with TLS.
func (id *Identity) UsesTLS() bool {
	switch {
	case id == nil:
		return false
	case id.source.TLS != nil:
		return *id.source.TLS
	}
	return id.source.Cert+id.source.CA+id.source.ServerName != ""
}

// ClientConfig returns the configuration for one connection. The next needs a new one, since it may come after a reload.
func (id *Identity) ClientConfig() *tls.Config {
	m := id.current.Load()
	return &tls.Config{
		RootCAs: m.authorities, ServerName: id.source.ServerName, MinVersion: tls.VersionTLS12,
		// Unlike Certificates, this also sends a certificate that the server will reject, so that the server's error names the cause.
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
	secured := newStream(socket, tls.Client, config)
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
	case mode == Permissive && (silent || err == nil && first != tlsHandshake): // a TLS client would not be silent
		return socket, nil
	case err != nil:
		return nil, io.EOF // it has said nothing, like a probe of the port
	case first != tlsHandshake:
		return nil, errPlain
	}
	secured, err := handshake(socket, id.serverConfig(requiring(needsCertificate)))
	if err != nil {
		return nil, fmt.Errorf("the TLS handshake has failed: %w", err)
	}
	return secured, nil
}

func requiring(certificate bool) tls.ClientAuthType {
	if certificate {
		return tls.RequireAndVerifyClientCert
	}
	return tls.NoClientCert
}

// handshake runs the server's side. It returns the stream even if it fails.
func handshake(socket net.Conn, config *tls.Config) (stream, error) {
	secured := newStream(socket, tls.Server, config)
	secured.limit.left = maxHandshakeBytes
	err := secured.HandshakeContext(context.Background())
	secured.limit.left = maxHandshakeBytes
	return secured, err
}

// serverConfig is ClientConfig for a server.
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

// A stream is a TLS connection whose buffers are bounded.
type stream struct {
	*tls.Conn
	limit *limitedConn
}

func newStream(socket net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) stream {
	limit := &limitedConn{Conn: socket, left: math.MaxInt}
	return stream{side(limit, config), limit}
}

// Read renews the peer's allowance whenever it has sent data. So a handshake message
// that comes after the handshake, which crypto/tls gathers in a buffer, has a limit too.
func (s stream) Read(b []byte) (int, error) {
	n, err := s.Conn.Read(b)
	if n > 0 {
		s.limit.left = max(s.limit.left, maxHandshakeBytes)
	}
	return n, err
}

// Close sends no close_notify, which could wait for a stalled peer. Every frame has its own length.
func (s stream) Close() error { return s.NetConn().Close() }

// A limitedConn fails a read once it has no bytes left.
type limitedConn struct {
	net.Conn
	left int
}

func (c *limitedConn) Read(b []byte) (int, error) {
	if c.left == 0 {
		return 0, fmt.Errorf("the client has sent no data in %d bytes, which is the limit", maxHandshakeBytes)
	}
	n, err := c.Conn.Read(b[:min(len(b), c.left)])
	c.left -= n
	return n, err
}

// Binding returns a value that is the same at both ends of one TLS connection, and of no other. A plain connection has none.
func Binding(conn net.Conn) ([]byte, error) {
	secured, ok := conn.(stream)
	if !ok {
		return nil, nil
	}
	state := secured.ConnectionState()
	return state.ExportKeyingMaterial("EXPORTER-Channel-Binding", nil, 32) // RFC 9266
}
