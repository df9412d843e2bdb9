package brokerconf

import (
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/node"
)

const (
	asyncMaster = string(node.AsyncMaster)
	syncMaster  = string(node.SyncMaster)
	slave       = string(node.Slave)
)

var (
	// failoverKeys ask for an elected master. Here that is the job of --etcd.
	failoverKeys = []string{"enableDLegerCommitLog", "enableControllerMode"}
	// actingKeys keep the fixed roles, and have a slave stand in for its master in all but sends.
	actingKeys = []string{"enableSlaveActingMaster", "enableRemoteEscape"}
)

// translateReplicas sets the node's role, given where the broker listens.
func translateReplicas(conf *confFile, flags *flagValues, host, port string) {
	role := strings.ReplaceAll(strings.ToLower(conf.oneOf("brokerRole", "ASYNC_MASTER", "SYNC_MASTER", "SLAVE")), "_", "-")
	total, _ := conf.number("totalReplicas", 1, math.MaxInt32)
	haPort, haHost := conf.port("haListenPort"), conf.host("brokerIP2")
	// A file that is rejected for lack of --etcd is read as if it had it, so that the error is about that alone.
	elected := flags.isGiven("etcd") || slices.ContainsFunc(failoverKeys, conf.isOn)
	// Nothing in a master's file says whether it has slaves. Any broker with a name may.
	keys := []string{"brokerRole", "haListenPort", "brokerIP2", "totalReplicas"}
	if !slices.ContainsFunc(keys, conf.has) {
		keys = []string{"brokerName", "brokerId"}
	}
	switch isClosed := flags.isGiven("replica-listen") && flags.given["replica-listen"] == ""; {
	case elected:
	case role == syncMaster || role == slave:
		flags.set("role", role, "brokerRole")
	case flags.isGiven("role") && !conf.has("brokerRole"):
	case !isClosed || total > 1:
		flags.set("role", asyncMaster, keys...)
	}
	role = flags.effective("role")
	if elected || role == asyncMaster || role == syncMaster {
		if haPort == "" || haPort == "0" {
			haPort = portAbove(port)
		}
		flags.set("replica-listen", net.JoinHostPort(host, haPort), keys...)
		advertiseReplica(conf, flags, haHost)
	}
	translateSlaveKeys(conf, flags, role == slave, elected || flags.isGiven("role"))
	translateMinInSync(conf, flags, role, elected)
}

// advertiseReplica chooses the address that slaves call. Without one, the node gives them the address that clients use.
func advertiseReplica(conf *confFile, flags *flagValues, haHost string) {
	host, port, err := net.SplitHostPort(flags.effective("replica-listen"))
	if err != nil {
		return
	}
	if haHost != "" {
		flags.set("replica-advertise", net.JoinHostPort(haHost, port), "brokerIP2")
		return
	}
	if host != "" && !isEveryAddress(host) || port == "0" || flags.isGiven("replica-advertise") {
		return
	}
	own, forClients := hostAddresses(), flags.effective("advertise")
	if named, _, err := net.SplitHostPort(forClients); err == nil {
		forClients = named
	}
	// Clients may come through NAT, where this port is rarely forwarded. An elected node is known by its address, which must stay.
	ip, err := netip.ParseAddr(forClients)
	isForeign := err == nil && !slices.Contains(own, ip) && !flags.isGiven("advertise") && !flags.isGiven("etcd")
	if forClients == "" || isLoopback(forClients) || isForeign && len(own) > 0 {
		address := net.JoinHostPort(preferredAddress(own), port)
		flags.derive("replica-advertise", address, "the lack of brokerIP2")
		conf.note("brokerIP2", "is missing, so replicas call %s, which is this host's: set the key if they reach it at another address", address)
	}
}

// translateSlaveKeys ignores a slave's keys if a flag has promoted the node.
func translateSlaveKeys(conf *confFile, flags *flagValues, isSlave, roleIsGiven bool) {
	id, _ := conf.number("brokerId", math.MinInt32, math.MaxInt32)
	master, reads := conf.word("haMasterAddress"), conf.boolean("slaveReadEnable")
	switch {
	case isSlave && id < 1 && !flags.isGiven("broker-id"):
		conf.reject("brokerId", "must be 1 or more for a slave")
	case isSlave:
		flags.set("broker-id", strconv.FormatInt(id, 10), "brokerId")
		flags.set("master", master, "haMasterAddress")
	case roleIsGiven:
	case id != 0:
		conf.warn("brokerId", "is %d, but this is a master, with the id 0, as it is for RocketMQ: a slave needs brokerRole=SLAVE", id)
	case master != "":
		conf.warn("haMasterAddress", "has no effect on a master: a slave needs brokerRole=SLAVE")
	}
	if isSlave && reads == "false" {
		conf.warn("slaveReadEnable", "is false, which has no effect: consumers go on at a slave while its master is down")
	} else if !isSlave && reads == "true" {
		conf.note("slaveReadEnable", "is true, and slaves serve pulls, but a master never sends a consumer to one")
	}
}

func translateMinInSync(conf *confFile, flags *flagValues, role string, elected bool) {
	inSync, _ := conf.number("inSyncReplicas", 1, math.MaxInt32)
	key := "inSyncReplicas"
	least, _ := conf.number("minInSyncReplicas", 1, math.MaxInt32)
	if elected && least > inSync {
		inSync, key = least, "minInSyncReplicas"
	}
	peers := strings.FieldsFunc(conf.word("dLegerPeers"), func(r rune) bool { return r == ';' })
	majority := int64(len(peers)/2 + 1)
	switch {
	case conf.isOn("enableDLegerCommitLog") && len(peers) > 0:
		flags.set("min-in-sync", strconv.FormatInt(majority, 10), "dLegerPeers")
	case conf.isOn("enableAutoInSyncReplicas") && elected && least > 0:
		flags.set("min-in-sync", strconv.FormatInt(least, 10), "minInSyncReplicas")
	case inSync <= 1 || role == slave:
	case role == syncMaster && conf.isOn("enableAutoInSyncReplicas") && conf.isOn("enableSlaveActingMaster"):
		flags.set("min-in-sync", strconv.FormatInt(max(least, 1), 10), "minInSyncReplicas", "enableAutoInSyncReplicas")
		if least <= 1 {
			conf.warn("enableAutoInSyncReplicas", "is on, so the master stores messages alone while no slave is in sync: such a send has the status SLAVE_NOT_AVAILABLE")
		}
	case role == syncMaster && inSync == node.DefaultMinInSync:
	case elected || role == syncMaster:
		flags.set("min-in-sync", strconv.FormatInt(inSync, 10), key)
	default:
		conf.warn(key, "is %d, which has no effect, as with RocketMQ: a send waits for replicas only with brokerRole=SYNC_MASTER, or with --etcd", inSync)
	}
}

func checkFailover(conf *confFile, flags *flagValues) {
	for _, key := range slices.Concat(failoverKeys, actingKeys) {
		switch {
		case !conf.isOn(key):
		case flags.isGiven("etcd"):
			conf.note(key, "is met by --etcd, which elects a leader among the nodes of this brokerName")
		case slices.Contains(actingKeys, key):
			conf.warn(key, "is met only in part: while a master is down its slave serves consumers, but timers, retries and transaction checks "+
				"wait for the master. For a node that takes over, give --etcd")
		default:
			conf.reject(key, "is not supported: failover is by etcd. Start each node of this brokerName with its file, "+
				"an empty store and --etcd URLS (see docs/cluster.md)")
		}
	}
}
