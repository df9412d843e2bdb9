package brokerconf

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/node"
)

const everyAddress = "0.0.0.0"

// translateAddresses places the listeners, and returns the broker's. It stays on loopback unless the file
// names another address, or a name server is on another host.
func translateAddresses(conf *confFile, flags *flagValues) (host, port string) {
	host, port, _ = net.SplitHostPort(node.DefaultListen)
	bind, advertised := conf.host("bindAddress"), conf.host("brokerIP1")
	flags.set("advertise", advertised, "brokerIP1")
	namesrvs, _ := client.ParseNamesrvs(flags.effective("namesrv")) // its flag reports a bad list
	detected := detectBrokerIP(conf, flags, bind, namesrvs)
	if advertised == "" && bind == "" && slices.ContainsFunc(namesrvs, isRemote) {
		advertised = flags.effective("advertise")
		if named, _, err := net.SplitHostPort(advertised); err == nil {
			advertised = named
		}
	}
	switch {
	case bind != "":
		host = bind
	case advertised != "" && !isLoopback(advertised):
		host = everyAddress // behind NAT or in a container, no interface has the advertised one
	case net.ParseIP(advertised) != nil:
		host = advertised
	}
	if host == everyAddress && strings.Contains(cmp.Or(advertised, detected), ":") {
		host = "::" // Java's 0.0.0.0 has both families
	}
	isOpen, listen := !isLoopback(host), net.JoinHostPort(host, cmp.Or(conf.port("listenPort"), port))
	if isOpen && bind == "" && !conf.has("brokerIP1") {
		flags.derive("listen", listen, "a remote name server, and the lack of bindAddress")
	} else {
		flags.set("listen", listen, "bindAddress", "brokerIP1", "listenPort")
	}
	if !isOpen && bind == "" && !flags.isGiven("listen") {
		conf.note("bindAddress", "is missing, so the broker listens on loopback only: in a container, or for other hosts, set it to %s and give --acl", everyAddress)
	}
	if givenHost, givenPort, err := net.SplitHostPort(flags.effective("listen")); err == nil {
		host, port = givenHost, givenPort
	}

	if len(namesrvs) == 0 && isOpen && !isLoopback(host) {
		flags.set("namesrv-listen", net.JoinHostPort(host, portOf(node.DefaultNamesrvListen)), "bindAddress", "brokerIP1")
	}
	if isOpen && !isLoopback(host) {
		flags.derive("grpc-listen", net.JoinHostPort(host, portOf(node.DefaultGRPCListen)), "the broker's address")
	}
	if len(namesrvs) > 0 && flags.effective("broker-name") == "" {
		conf.warn("brokerName", "is missing, so the name is %s, where RocketMQ takes the host's: two brokers of one name displace each other", node.DefaultBrokerName)
	}
	translateMetrics(conf, flags, host)
	return host, port
}

// detectBrokerIP finds an address for the name servers, if the broker is to listen on every one and none is named.
func detectBrokerIP(conf *confFile, flags *flagValues, bind string, namesrvs []string) string {
	if given, _, err := net.SplitHostPort(flags.given["listen"]); err == nil {
		bind = cmp.Or(given, everyAddress)
	}
	remote := slices.ContainsFunc(namesrvs, isRemote)
	if len(namesrvs) == 0 || flags.effective("advertise") != "" || !isEveryAddress(bind) && (bind != "" || !remote) {
		return ""
	}
	own := preferredAddress(hostAddresses())
	if remote && isLoopback(own) {
		conf.reject("brokerIP1", "is missing, and no interface has an address to give to name servers on other hosts: give the one at which clients reach this broker")
		return ""
	}
	flags.derive("advertise", own, "the lack of brokerIP1")
	conf.note("brokerIP1", "is missing, so the routes have %s, which is this host's: set the key if clients reach it at another address", own)
	return own
}

func translateMetrics(conf *confFile, flags *flagValues, brokerHost string) {
	host, port, _ := net.SplitHostPort(node.DefaultHTTPListen)
	exporter, named := conf.oneOf("metricsExporterType", "PROM", "DISABLE", "LOG", "OTLP_GRPC"), conf.host("metricsPromExporterHost")
	switch exporter {
	case "PROM":
		host = cmp.Or(named, brokerHost)
	case "":
		host = cmp.Or(named, host)
	case "LOG", "OTLP_GRPC":
		conf.warn("metricsExporterType", "is %s, which has no effect: metrics are not pushed or logged, so scrape /metrics", exporter)
	}
	listen := net.JoinHostPort(host, cmp.Or(conf.port("metricsPromExporterPort"), port))
	// RocketMQ writes its default port into a file even where the exporter is off.
	if exporter == "PROM" || listen != node.DefaultHTTPListen {
		flags.set("http-listen", listen, "metricsExporterType", "metricsPromExporterHost", "metricsPromExporterPort")
	}
}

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

func isEveryAddress(host string) bool { return net.ParseIP(host).IsUnspecified() }

func isRemote(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return !isLoopback(host)
}
