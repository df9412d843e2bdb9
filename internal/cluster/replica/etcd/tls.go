package etcd

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	"google.golang.org/grpc/credentials"

	"github.com/uringmq/uringmq/internal/frontend/identity"
)

func isSecure(endpoint string) bool { return strings.HasPrefix(endpoint, "https://") }

// CheckScheme refuses the endpoints with which etcd's client would drop TLS without a word.
func CheckScheme(endpoints []string, hasCertificates bool) error {
	hasSecure, hasPlain := slices.ContainsFunc(endpoints, isSecure), slices.ContainsFunc(endpoints, func(e string) bool { return !isSecure(e) })
	switch {
	case hasSecure && hasPlain:
		return errors.New("--etcd mixes https:// with http://")
	case hasCertificates && !hasSecure:
		return errors.New("--etcd-ca, --etcd-cert and --etcd-key need --etcd with https:// URLs")
	}
	return nil
}

// reloading is TLS with the certificates that the identity has at each handshake.
type reloading struct {
	credentials.TransportCredentials
	id *identity.Identity
}

func (r reloading) ClientHandshake(ctx context.Context, authority string, socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return credentials.NewTLS(r.id.ClientConfig()).ClientHandshake(ctx, authority, socket)
}

func (r reloading) Clone() credentials.TransportCredentials { return r }
