package brokerconf

import (
	"cmp"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/client"
	"github.com/uringmq/uringmq/internal/node"
)

const everyAddress = "0.0.0.0"

// addresses places the listeners, and returns the broker's. It stays on loopback unless the file names another address.
func (t *translator) addresses() (host, port string) {
	host, port, _ = net.SplitHostPort(node.DefaultListen)
	bind, advertised := t.host("bindAddress"), t.host("brokerIP1")
	switch {
	case bind != "":
		host = bind
	case advertised != "" && !isLoopback(advertised):
		host = everyAddress // behind NAT or in a container, no interface has the advertised one
	case net.ParseIP(advertised) != nil:
		host = advertised
	}
	t.set("advertise", advertised, "brokerIP1")
	t.set("listen", net.JoinHostPort(host, cmp.Or(t.port("listenPort"), port)), "bindAddress", "brokerIP1", "listenPort")
	isOpen := !isLoopback(host)
	if !isOpen && bind == "" && !t.isGiven("listen") {
		t.note("bindAddress", "is missing, so the broker listens on loopback only: in a container, or for other hosts, set it to %s and give --acl", everyAddress)
	}
	if givenHost, givenPort, err := net.SplitHostPort(t.effective("listen")); err == nil {
		host, port = givenHost, givenPort
	}

	namesrvs, _ := client.ParseNamesrvs(t.effective("namesrv")) // its flag reports a bad list
	switch {
	case len(namesrvs) == 0 && isOpen && !isLoopback(host):
		t.set("namesrv-listen", net.JoinHostPort(host, portOf(node.DefaultNamesrvListen)), "bindAddress", "brokerIP1")
	case slices.ContainsFunc(namesrvs, isRemote) && t.effective("advertise") == "" && bind == "" && !t.isGiven("listen"):
		t.refuse("brokerIP1", "is missing, so name servers on other hosts would get a loopback address: give the one at which clients reach this broker")
	}
	if len(namesrvs) > 0 && t.effective("broker-name") == "" {
		t.warn("brokerName", "is missing, so the name is %s, where RocketMQ takes the host's: two brokers of one name displace each other", node.DefaultBrokerName)
	}
	t.metrics(host)
	return host, port
}

func (t *translator) metrics(brokerHost string) {
	host, port, _ := net.SplitHostPort(node.DefaultHTTPListen)
	switch exporter, named := t.oneOf("metricsExporterType", "PROM", "DISABLE", "LOG", "OTLP_GRPC"), t.host("metricsPromExporterHost"); exporter {
	case "PROM":
		host = cmp.Or(named, brokerHost)
	case "":
		host = cmp.Or(named, host)
	case "LOG", "OTLP_GRPC":
		t.refuse("metricsExporterType", "is %s, which is not supported: use PROM, and scrape /metrics", exporter)
	}
	t.set("http-listen", net.JoinHostPort(host, cmp.Or(t.port("metricsPromExporterPort"), port)), "metricsExporterType", "metricsPromExporterHost", "metricsPromExporterPort")
}

func (t *translator) host(key string) string {
	host := strings.Trim(t.word(key), "[]")
	if strings.ContainsAny(host, " \t,;/\"'") || strings.Count(host, ":") == 1 {
		t.refuse(key, "is %q: give one IP address or host name, without a port", host)
	}
	return host
}

func (t *translator) port(key string) string { return t.amount(0, math.MaxUint16, "")(key) }

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// portAbove is where RocketMQ listens for slaves. Any free port, which 0 stands for, has no next one.
func portAbove(port string) string {
	if number, _ := strconv.Atoi(port); number > 0 {
		return strconv.Itoa(number + 1)
	}
	return "0"
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

func isRemote(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return !isLoopback(host)
}
