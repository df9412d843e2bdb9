package identity

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// AcceptHTTP2 is Accept for a port of HTTP/2, whose clients always speak first. Several gRPC clients use TLS by
// default and verify nothing, so an identity without a certificate serves one that it has signed itself.
func (id *Identity) AcceptHTTP2(socket net.Conn, mode Mode, needsCertificate bool) (net.Conn, error) {
	first := make([]byte, 1)
	if _, err := io.ReadFull(socket, first); err != nil {
		return nil, io.EOF // it has said nothing, like a probe of the port
	}
	whole := prefixedConn{socket, io.MultiReader(bytes.NewReader(first), socket)}
	if first[0] != tlsHandshake && mode == Permissive {
		return whole, nil
	} else if first[0] != tlsHandshake {
		return nil, errPlain
	}
	config := id.serverConfig(requiring(needsCertificate))
	config.NextProtos = []string{"h2"}
	if id.source.Cert == "" {
		certificate, err := selfSigned()
		if err != nil {
			return nil, fmt.Errorf("cannot make a certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	secured, err := handshake(whole, config)
	if err != nil {
		return nil, fmt.Errorf("the TLS handshake has failed: %w", err)
	}
	return secured, nil
}

// A prefixedConn reads again what has been read from it.
type prefixedConn struct {
	net.Conn
	reader io.Reader
}

func (c prefixedConn) Read(b []byte) (int, error) { return c.reader.Read(b) }

// selfSigned returns a certificate that lasts as long as the process, and whose key never leaves it.
var selfSigned = sync.OnceValues(func() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "uringmq"}, DNSNames: []string{"localhost"}, NotBefore: now.AddDate(0, 0, -1), NotAfter: now.AddDate(10, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	return tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}, err
})
