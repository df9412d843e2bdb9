package console

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// contentPolicy lets the page load only its own files. Trusted Types make the browser refuse to parse any string as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var (
	errNotLocal = errors.New("without --acl the console is served only to this host, as localhost or at a loopback address, and through no proxy: " +
		"give the broker an ACL, or use an SSH tunnel")
	errOtherSite = errors.New("the console's data is for its own page alone")
)

// proxyHeaders are those that a reverse proxy adds.
var proxyHeaders = []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip"}

func protect(header http.Header) {
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Frame-Options", "DENY")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
}

// admit comes before the login. It checks the Host header because any site can point its own name at this
// node, and a browser would then let it read the responses. No site can do so with an address, or with localhost.
func (c *Console) admit(request *http.Request) error {
	host := canonical((&url.URL{Host: request.Host}).Hostname())
	address, notAddress := netip.ParseAddr(host)
	isLoopback := host == "localhost" || address.IsLoopback()
	isOwn := func(name string) bool { return name != "" && canonical(name) == host }
	switch site := request.Header.Get("Sec-Fetch-Site"); {
	case c.config.ACL == nil && (!isLoopback || !isLocal(request)):
		return errNotLocal
	case !isLoopback && notAddress != nil && !slices.ContainsFunc(c.config.Hosts, isOwn):
		return fmt.Errorf("the console is not served under the name %.255q: use an address, or add the name to --console-hosts", host)
	case (site == "cross-site" || site == "same-site") && strings.HasPrefix(request.URL.Path, apiPrefix):
		return errOtherSite
	}
	return nil
}

func canonical(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }

// ParseHost checks one of Config.Hosts.
func ParseHost(text string) (string, error) {
	if text == "" || strings.ContainsAny(text, ":/* ") {
		return "", fmt.Errorf("%q is no host name: give one like mq.example.com, without a scheme, a port or a wildcard", text)
	}
	return text, nil
}

// isLocal reports whether a request began on this host. A proxy's requests come from loopback too. Most proxies
// say so in a header, and nginx, which by default does not, has long called with HTTP/1.0, which no browser does.
func isLocal(request *http.Request) bool {
	client, _ := netip.ParseAddrPort(request.RemoteAddr) // without one, it is not loopback
	isProxied := slices.ContainsFunc(proxyHeaders, func(name string) bool { return len(request.Header[name]) > 0 })
	return client.Addr().IsLoopback() && !isProxied && request.ProtoAtLeast(1, 1)
}
