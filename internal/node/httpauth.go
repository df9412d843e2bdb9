package node

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/frontend/identity"
)

var (
	errNeedsHTTPS       = errors.New("use https://, since --tls-mode is enforcing")
	errNeedsCertificate = errors.New("show a certificate that --tls-ca has signed, since --tls-client-auth is on")
)

// An httpRight is what a page asks of the ACL's user.
type httpRight func(*auth.Guard, auth.Login) error

type connKey struct{}

// withConn lets checkHTTP see a request's connection.
func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// httpListener adds TLS, if the node has a certificate.
func (g *guard) httpListener(plain net.Listener) net.Listener {
	if g.security.Identity.Cert == "" {
		return plain
	}
	return g.own.OptionalTLS(plain, g.security.TLSClientAuth)
}

// checkHTTP asks of a caller what the broker's port asks. Loopback is no exception, since a proxy's requests come from there.
func (g *guard) checkHTTP(request *http.Request, right httpRight) error {
	if conn, ok := request.Context().Value(connKey{}).(*identity.OptionalConn); ok && g.security.TLSMode != identity.Permissive {
		switch state := conn.TLSState(); {
		case !state.HandshakeComplete:
			return errNeedsHTTPS
		case g.security.TLSClientAuth && len(state.VerifiedChains) == 0:
			return errNeedsCertificate
		}
	}
	if g.rules == nil {
		return nil
	}
	client, _ := netip.ParseAddrPort(request.RemoteAddr) // without one, it is on no white list
	login := auth.Login{Client: client.Addr().Unmap().WithZone("")}
	login.User, login.Secret, _ = request.BasicAuth()
	return right(g.rules, login)
}

// restrict serves a page only to callers with a right.
func (n *node) restrict(right httpRight, page http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		err := n.guard.checkHTTP(request, right)
		if err == nil {
			page.ServeHTTP(w, request)
			return
		}
		status, cause := http.StatusForbidden, "acl"
		switch {
		case errors.Is(err, auth.ErrUnknownUser):
			status = http.StatusUnauthorized
			w.Header().Set("WWW-Authenticate", `Basic realm="uringmq", charset="UTF-8"`)
		case errors.Is(err, errNeedsHTTPS), errors.Is(err, errNeedsCertificate):
			cause = "tls"
		}
		n.meters.Refusals.Count(cause)
		n.Logger.Warn("refusing an HTTP request", "client", request.RemoteAddr, "page", request.Pattern, "error", err)
		http.Error(w, err.Error(), status)
	}
}
