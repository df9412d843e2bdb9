package brokerconf

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// hostAddresses is a variable for the tests, which cannot choose their host's interfaces.
var hostAddresses = interfaceAddresses

// interfaceAddresses lists those that other hosts may reach. Like RocketMQ, it passes over bridges and tunnels.
func interfaceAddresses() (addresses []netip.Addr) {
	interfaces, _ := net.Interfaces() // a failure leaves no address, which the caller reports
	for _, device := range interfaces {
		_, err := os.Stat("/sys/class/net/" + device.Name + "/bridge")
		isBridge := err == nil
		if isBridge || device.Flags&net.FlagUp == 0 || device.Flags&(net.FlagPointToPoint|net.FlagLoopback) != 0 {
			continue
		}
		networks, _ := device.Addrs() // as above
		for _, network := range networks {
			text, _, _ := strings.Cut(network.String(), "/")
			if address, err := netip.ParseAddr(text); err == nil && address.IsGlobalUnicast() {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

// preferredAddress chooses as RocketMQ does: a public IPv4 address, a private one, one of IPv6, or else loopback.
// Java lists interfaces from the last to the first, and RocketMQ takes its first public address or its last private one.
func preferredAddress(addresses []netip.Addr) string {
	for _, address := range slices.Backward(addresses) {
		if address.Is4() && !address.IsPrivate() {
			return address.String()
		}
	}
	if i := slices.IndexFunc(addresses, netip.Addr.Is4); i >= 0 {
		return addresses[i].String()
	}
	if len(addresses) > 0 {
		return addresses[len(addresses)-1].String()
	}
	return "127.0.0.1"
}
