package node

import (
	"errors"
	"fmt"
	"net"
	"strings"
)

// A port is an address to listen on, and the flag that gives it.
type port struct {
	flag    string
	address *string
}

func (c *Config) ports() []port {
	ports := []port{{"--listen", &c.Listen}, {"--http-listen", &c.HTTPListen}}
	for _, optional := range []port{{"--namesrv-listen", &c.NamesrvListen}, {"--grpc-listen", &c.GRPCListen}, {"--replica-listen", &c.ReplicaListen}} {
		if *optional.address != "" {
			ports = append(ports, optional)
		}
	}
	return ports
}

// resolvePorts lists the ports that are beyond loopback. It replaces each
// host name by its address, so that what is opened is what was checked.
func resolvePorts(ports ...port) (exposed []string, err error) {
	for _, p := range ports {
		at, err := net.ResolveTCPAddr("tcp", *p.address)
		if *p.address == "" { // Go would take it for any port on every address
			err = errors.New("give host:port")
		}
		if err != nil {
			return nil, fmt.Errorf("cannot listen on %q, which %s names: %w", *p.address, p.flag, err)
		}
		*p.address = at.String()
		if !at.IP.IsLoopback() {
			exposed = append(exposed, p.flag+" "+*p.address)
		}
	}
	return exposed, nil
}

// checkExposure refuses ports beyond loopback that would serve anybody.
func (g *guard) checkExposure() error {
	if g.acl != nil || !g.mustAuthenticate() {
		return nil
	}
	permissive := ""
	if g.security.TLSClientAuth {
		permissive = ", and --tls-mode permissive admits clients that have no certificate"
	}
	return fmt.Errorf(`anybody who can reach this host could read and change everything: it would listen beyond loopback (%s)%s. Either
  authenticate clients, with --acl FILE or with --tls-client-auth, or
  give --allow-anonymous, if everybody on the network may be trusted`, strings.Join(g.exposed, ", "), permissive)
}

// mustAuthenticate reports whether only an ACL stands between the public and the node.
func (g *guard) mustAuthenticate() bool {
	return len(g.exposed) > 0 && !g.needsCertificates() && !g.security.AllowAnonymous
}

// warnOfExposure reminds of what --allow-anonymous has opened.
func (g *guard) warnOfExposure() {
	if len(g.exposed) > 0 && !g.needsCertificates() && (g.acl == nil || g.acl.AdmitsPublic()) {
		g.logger.Warn("listening beyond loopback without authentication, as --allow-anonymous permits", "ports", strings.Join(g.exposed, ", "))
	}
}
