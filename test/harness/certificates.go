package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certificates are the paths of a new authority's certificate, and of one that it
// has signed for 127.0.0.1 as a server and as a client.
type Certificates struct{ CA, Cert, Key string }

// NewCertificates writes them into a temporary directory.
func NewCertificates(t testing.TB) Certificates {
	dir := t.TempDir()
	write := func(name, kind string, der []byte, err error) string {
		Must(t, err)
		path := filepath.Join(dir, name)
		Must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	newKey := func() *ecdsa.PrivateKey {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		Must(t, err)
		return key
	}
	authorityKey, key, from, until := newKey(), newKey(), time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: "authority"}, NotBefore: from, NotAfter: until, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "node"}, NotBefore: from, NotAfter: until, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	var c Certificates
	der, err := x509.CreateCertificate(rand.Reader, authority, authority, authorityKey.Public(), authorityKey)
	c.CA = write("ca.pem", "CERTIFICATE", der, err)
	der, err = x509.CreateCertificate(rand.Reader, leaf, authority, key.Public(), authorityKey)
	c.Cert = write("cert.pem", "CERTIFICATE", der, err)
	der, err = x509.MarshalPKCS8PrivateKey(key)
	c.Key = write("key.pem", "PRIVATE KEY", der, err)
	return c
}

// WriteFile puts text into a file of its own temporary directory, and returns the path.
func WriteFile(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
