package grpc

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
)

// endpointsOf spells a broker's addresses for the call's client, or returns nil if none will do.
// Clients take one host name, or any number of IP addresses of one family, and use the first that they can connect to.
func (r *call) endpointsOf(ctx context.Context, addresses []string) *api.Endpoints {
	endpoints := new(api.Endpoints)
	for _, address := range addresses {
		host, portText, _ := net.SplitHostPort(address)
		port, err := strconv.ParseUint(portText, 10, 16)
		if err != nil {
			continue
		}
		ip, err := netip.ParseAddr(host)
		switch {
		case err != nil && len(addresses) == 1:
			return &api.Endpoints{Scheme: api.AddressScheme_DOMAIN_NAME, Addresses: []*api.Address{{Host: validText(host), Port: int32(port)}}}
		case err != nil:
			ip = resolve(ctx, host)
		case ip.IsUnspecified(): // Only this node's own address can be that.
			ip = r.conn.Local.Addr()
		}
		scheme, spelled := api.AddressScheme_IPv4, ip.String()
		if ip.Is6() {
			scheme, spelled = api.AddressScheme_IPv6, "["+spelled+"]" // Clients just append a colon and the port.
		}
		isListed := slices.ContainsFunc(endpoints.Addresses, func(a *api.Address) bool { return a.Host == spelled && a.Port == int32(port) })
		if ip.IsValid() && !isListed && (len(endpoints.Addresses) == 0 || scheme == endpoints.Scheme) {
			endpoints.Scheme, endpoints.Addresses = scheme, append(endpoints.Addresses, &api.Address{Host: spelled, Port: int32(port)})
		}
	}
	if len(endpoints.Addresses) == 0 {
		return nil
	}
	// Node joins the addresses with commas, and leaves out the "ipv4:" that keeps gRPC from taking all that for one host name.
	if len(endpoints.Addresses) > 1 && r.isEarlyNode() {
		first := endpoints.Addresses[0]
		first.Host = strings.ToLower(endpoints.Scheme.String()) + ":" + first.Host
	}
	return endpoints
}

// resolve prefers IPv4. It returns the zero value for a name that has no address.
func resolve(ctx context.Context, host string) netip.Addr {
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for i := range ips {
		ips[i] = ips[i].Unmap()
	}
	if len(ips) == 0 {
		return netip.Addr{}
	}
	return slices.MinFunc(ips, netip.Addr.Compare)
}

// lastEarlyNode is the newest release of the Node client that is known to have the faults that the broker makes up for.
var lastEarlyNode = []int{1, 0, 8}

func (r *call) isEarlyNode() bool {
	if r.client.library.Language != nodeLanguage {
		return false
	}
	var version []int
	for part := range strings.SplitSeq(r.client.library.VersionName, ".") {
		number, _ := strconv.Atoi(part) // Anything else counts as 0.
		version = append(version, number)
	}
	return slices.Compare(version, lastEarlyNode) <= 0
}
