package http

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

type connKey struct{}

// withConn lets checkTLS see a request's connection.
func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// checkTLS asks of a connection what the broker's port does.
func (c *Config) checkTLS(request *http.Request) error {
	if conn, ok := request.Context().Value(connKey{}).(*identity.OptionalConn); ok && c.TLSMode != identity.Permissive {
		switch state := conn.TLSState(); {
		case !state.HandshakeComplete:
			return errNeedsHTTPS
		case c.TLSClientAuth && len(state.VerifiedChains) == 0:
			return errNeedsCertificate
		}
	}
	return nil
}

// authorize applies the same rules as the broker's port. Loopback is no exception, since a proxy's requests come from there.
func (c *Config) authorize(request *http.Request, action auth.Action) error {
	if err := c.checkTLS(request); err != nil || c.ACL == nil {
		return err
	}
	client, _ := netip.ParseAddrPort(request.RemoteAddr) // without one, it is on no white list
	login := auth.Login{Client: client.Addr().Unmap().WithZone("")}
	login.User, login.Secret, _ = request.BasicAuth()
	return c.ACL.Allow(login, action)
}

// restrict serves a page only to clients that may do the action.
func (c *Config) restrict(action auth.Action, page http.Handler) http.HandlerFunc {
	return c.guard(func(request *http.Request) error { return c.authorize(request, action) }, page)
}

// guard serves a page only to requests that pass the check.
func (c *Config) guard(check func(*http.Request) error, page http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		err := check(request)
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
		c.Rejected(cause)
		c.Logger.Warn("refusing an HTTP request", "client", request.RemoteAddr, "page", request.Pattern, "error", err)
		http.Error(w, err.Error(), status)
	}
}
