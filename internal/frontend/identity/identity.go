// Package identity has what a process authenticates with: its certificate, the authorities that it trusts, and
// its user with a secret. A reload replaces all three at once, and applies to the connections that are made after it.
package identity

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/base/textfile"
)

// A Source says where an identity is kept. It holds no secret itself.
type Source struct {
	Cert, Key, CA string
	// TLS says whether to connect with TLS. If it is nil, a certificate or an authority turns it on.
	TLS *bool
	// ServerName is what servers' certificates must name, if not the address that is dialled.
	ServerName       string
	User, SecretFile string
}

// SecretVariable holds the secret key if no file does.
const SecretVariable = "URINGMQ_SECRET_KEY"

// Credentials are a user and its secret. The zero value is anonymous.
type Credentials struct {
	User string
	// Secret is bytes so that no stray format prints it as text.
	Secret []byte
}

// An Identity is a Source as it was last read. A nil one is anonymous, and connects without TLS.
type Identity struct {
	source Source
	// prefix starts the names of the certificates' flags, for errors. Secret is the value of SecretVariable.
	prefix, secret string
	current        atomic.Pointer[material]
}

type material struct {
	credentials Credentials
	certificate tls.Certificate
	// authorities is nil if the system's are used.
	authorities *x509.CertPool
}

// Load reads the identity that a process has among brokers and name servers.
func Load(source Source) (*Identity, error) {
	id := &Identity{source: source, prefix: "--tls-", secret: os.Getenv(SecretVariable)}
	return id, id.Reload()
}

// LoadForEtcd reads the identity that a process has at etcd, which is only certificates.
func LoadForEtcd(source Source) (*Identity, error) {
	id := &Identity{source: source, prefix: "--etcd-"}
	return id, id.Reload()
}

// Reload reads the source again. After an error the identity is unchanged.
func (id *Identity) Reload() error {
	apply, err := id.Reread()
	if err == nil {
		apply()
	}
	return err
}

// Reread is a Reload that changes nothing until apply is called.
func (id *Identity) Reread() (apply func(), err error) {
	var m material
	if m.credentials, err = id.readCredentials(); err != nil {
		return nil, err
	}
	if m.certificate, err = id.readCertificate(); err != nil {
		return nil, err
	}
	if m.authorities, err = id.readAuthorities(); err != nil {
		return nil, err
	}
	return func() { id.current.Store(&m) }, nil
}

// Credentials returns the user and its secret, if there is one.
func (id *Identity) Credentials() Credentials {
	if id == nil {
		return Credentials{}
	}
	return id.current.Load().credentials
}

func (id *Identity) readCredentials() (c Credentials, err error) {
	secret := []byte(id.secret)
	if id.source.SecretFile != "" {
		if secret, err = textfile.Read("--secret-key-file", id.source.SecretFile); err != nil {
			return c, err
		}
	}
	c = Credentials{strings.TrimSpace(id.source.User), bytes.TrimSpace(secret)}
	switch {
	case c.User == "" && (len(c.Secret) > 0 || id.source.SecretFile != ""):
		err = errors.New("--secret-key-file or " + SecretVariable + " gives a secret, but --access-key names no user")
	case c.User != "" && len(c.Secret) == 0:
		err = errors.New("--access-key needs its secret, in the file of --secret-key-file or in the variable " + SecretVariable)
	case bytes.ContainsAny(c.Secret, "\r\n"):
		err = errors.New("the secret of --access-key has several lines: give the secret alone")
	}
	return c, err
}

func (id *Identity) readCertificate() (pair tls.Certificate, err error) {
	certFlag, keyFlag := id.prefix+"cert", id.prefix+"key"
	if id.source.Cert == "" && id.source.Key == "" {
		return pair, nil
	} else if id.source.Cert == "" || id.source.Key == "" {
		return pair, fmt.Errorf("%s and %s go together", certFlag, keyFlag)
	}
	chain, err := textfile.Read(certFlag, id.source.Cert)
	if err != nil {
		return pair, err
	}
	key, err := textfile.Read(keyFlag, id.source.Key)
	if err != nil {
		return pair, err
	}
	if bytes.Contains(key, []byte("ENCRYPTED")) {
		return pair, fmt.Errorf("the key of %s has a password, which is not supported: remove it with `openssl pkey`", keyFlag)
	}
	if pair, err = tls.X509KeyPair(chain, key); err != nil {
		err = fmt.Errorf("%s and %s are not a certificate and its key in PEM: %w", certFlag, keyFlag, err)
	}
	return pair, err
}

func (id *Identity) readAuthorities() (*x509.CertPool, error) {
	if id.source.CA == "" {
		return nil, nil
	}
	flag, pool := id.prefix+"ca", x509.NewCertPool()
	text, err := textfile.Read(flag, id.source.CA)
	if err == nil && !pool.AppendCertsFromPEM(text) {
		err = fmt.Errorf("the file of %s has no certificate in PEM", flag)
	}
	return pool, err
}
