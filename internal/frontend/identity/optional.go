package identity

import (
	"bufio"
	"crypto/tls"
	"net"
	"sync"
)

// OptionalTLS returns a listener whose connections are *OptionalConn. It takes plain
// clients, and clients without a certificate, so that probes need neither.
func (id *Identity) OptionalTLS(listener net.Listener, asksForCertificate bool) net.Listener {
	clientAuth := tls.NoClientCert
	if asksForCertificate {
		clientAuth = tls.VerifyClientCertIfGiven
	}
	return optionalListener{listener, id, clientAuth}
}

type optionalListener struct {
	net.Listener
	id         *Identity
	clientAuth tls.ClientAuthType
}

func (l optionalListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &OptionalConn{Conn: socket}
	// The choice waits for the first read, so that a silent client does not hold up Accept.
	c.stream = sync.OnceValue(func() net.Conn {
		plain := bufferedConn{socket, bufio.NewReader(socket)}
		if first, err := plain.reader.Peek(1); err != nil || first[0] != tlsHandshake {
			return plain
		}
		secured, _ := handshake(plain, l.id.serverConfig(l.clientAuth)) // its reads and writes repeat the error
		return secured
	})
	return c, nil
}

// An OptionalConn speaks TLS if its client begins with that.
type OptionalConn struct {
	net.Conn
	stream func() net.Conn
}

func (c *OptionalConn) Read(b []byte) (int, error)  { return c.stream().Read(b) }
func (c *OptionalConn) Write(b []byte) (int, error) { return c.stream().Write(b) }

// TLSState returns the zero value for a plain connection.
func (c *OptionalConn) TLSState() tls.ConnectionState {
	if secured, ok := c.stream().(stream); ok {
		return secured.ConnectionState()
	}
	return tls.ConnectionState{}
}

type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(b []byte) (int, error) { return c.reader.Read(b) }
