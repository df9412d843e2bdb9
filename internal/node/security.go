package node

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/cluster/namesrv"
	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/cluster/replica/etcd"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
)

// Security says who may connect, and how the node proves who it is. It names files, and holds no secret.
type Security struct {
	// ACL is the path of a plain_acl.yml. Without one, every request passes.
	ACL string
	// Identity is the node's among clients, name servers and replicas, and EtcdIdentity that at etcd.
	Identity, EtcdIdentity identity.Source
	// TLSMode is enforcing if it is empty.
	TLSMode       identity.Mode
	TLSClientAuth bool
	// AllowAnonymous lets ports beyond loopback open without an ACL or client certificates.
	AllowAnonymous bool
}

func (s *Security) check() error {
	switch {
	case s.Identity.Cert == "" && (s.TLSMode != "" || s.TLSClientAuth):
		return errors.New("--tls-mode and --tls-client-auth need --tls-cert and --tls-key")
	case s.TLSClientAuth && s.Identity.CA == "":
		return errors.New("--tls-client-auth needs --tls-ca, the authority that signs the clients' certificates")
	}
	return nil
}

// A guard is a Security with its files read.
type guard struct {
	security Security
	logger   *slog.Logger
	// exposed describes the ports that are beyond loopback.
	exposed []string
	// acl is nil without an ACL.
	acl         *auth.ACL
	own, atEtcd *identity.Identity
}

func loadGuard(s Security, exposed []string, logger *slog.Logger) (g *guard, err error) {
	g = &guard{security: s, exposed: exposed, logger: logger}
	if err := s.check(); err != nil {
		return nil, err
	}
	if g.own, err = identity.Load(s.Identity); err != nil {
		return nil, err
	}
	if g.atEtcd, err = identity.LoadForEtcd(s.EtcdIdentity); err != nil {
		return nil, err
	}
	if s.ACL != "" {
		if g.acl, err = auth.Load(s.ACL, g.mustAuthenticate()); err != nil {
			return nil, err
		}
	}
	return g, g.checkExposure()
}

// checkSecurity finds the settings under which a node could not do its job.
func (c *Config) checkSecurity() error {
	callsReplicas := c.isReplicated() && c.Role != AsyncMaster
	switch s := &c.Security; {
	case callsReplicas && s.ACL != "" && s.Identity.User == "":
		return errors.New("with --acl, replicas prove who they are: give --access-key and --secret-key-file of an admin")
	case callsReplicas && s.Identity.Cert != "" && s.TLSMode != identity.Permissive && s.Identity.TLS != nil && !*s.Identity.TLS:
		return errors.New("with --tls=false replicas call each other without TLS, which needs --tls-mode permissive")
	}
	return cmp.Or(c.check(), etcd.CheckScheme(c.Etcd, c.EtcdIdentity != identity.Source{}))
}

// secure adds TLS to the node's servers, and reloads its files on SIGHUP until stop.
func (n *node) secure(ctx context.Context) (stop func()) {
	n.server = n.guard.withTLS(n.server)
	n.guard.warnOfExposure()
	return onHangup(ctx, n.reload)
}

// withTLS adds TLS to a server's options.
func (g *guard) withTLS(options server.Options) server.Options {
	if g.security.Identity.Cert != "" {
		options.Secure = g.handshake
	}
	return options
}

// namesrvOptions is withTLS with a name server's gate.
func (g *guard) namesrvOptions(options server.Options) server.Options {
	options = g.withTLS(options)
	if g.acl != nil {
		options.Gate = namesrv.Gate(g.acl)
	}
	return options
}

// limitListings has a name server, if there is one, list only the topics that a user has a right on.
func (g *guard) limitListings(names *namesrv.Server) {
	if names != nil && g.acl != nil {
		names.VisibleTopics = namesrv.VisibleTopics(g.acl)
	}
}

// replicaAuthenticator counts its rejections with those of clients.
func (g *guard) replicaAuthenticator(count func(cause string)) replica.Authenticator {
	authenticator := replica.Authenticator{Identity: g.own, Rejected: func(caller net.Addr, why error) {
		count("acl")
		g.logger.Warn("refusing a replica", "client", caller, "error", why)
	}}
	if g.security.Identity.Cert != "" {
		authenticator.Secure = func(socket net.Conn) (net.Conn, error) {
			stream, err := g.handshake(socket.(*net.TCPConn))
			if err != nil && !errors.Is(err, io.EOF) {
				count("tls")
			}
			return stream, err
		}
	}
	if g.acl != nil {
		authenticator.AdminSecret = g.acl.ReplicaSecret
	}
	return authenticator
}

func (g *guard) handshake(socket *net.TCPConn) (net.Conn, error) {
	stream, err := g.own.Accept(socket, cmp.Or(g.security.TLSMode, identity.Enforcing), g.security.TLSClientAuth)
	if err != nil && !errors.Is(err, io.EOF) {
		g.logger.Warn("refusing a connection", "client", socket.RemoteAddr(), "error", err)
	}
	return stream, err
}

// grpcHandshake takes plain connections too, unless there is a certificate that is to be enforced.
func (g *guard) grpcHandshake(socket net.Conn) (net.Conn, error) {
	mode := identity.Permissive
	if g.security.Identity.Cert != "" {
		mode = cmp.Or(g.security.TLSMode, identity.Enforcing)
	}
	return g.own.AcceptHTTP2(socket, mode, g.security.TLSClientAuth)
}

func (g *guard) needsCertificates() bool {
	return g.security.TLSClientAuth && g.security.TLSMode != identity.Permissive
}

// parts lists the guard's files.
func (g *guard) parts() (parts []part) {
	if g.acl != nil {
		parts = append(parts, part{"the users and rights", g.acl.Reread})
	}
	if g.security.Identity != (identity.Source{}) {
		parts = append(parts, part{"the certificates and credentials", g.own.Reread})
	}
	if g.security.EtcdIdentity != (identity.Source{}) {
		parts = append(parts, part{"the certificates for etcd", g.atEtcd.Reread})
	}
	return parts
}

// reload is reloadAll for the guard's files and for others.
func (g *guard) reload(others ...part) error {
	defer g.warnOfExposure()
	return reloadAll(append(g.parts(), others...), g.logger)
}
