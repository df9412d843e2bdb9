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

// replicas sets the node's part, given where the broker listens.
func (t *translator) replicas(host, port string) {
	role := strings.ReplaceAll(strings.ToLower(t.oneOf("brokerRole", "ASYNC_MASTER", "SYNC_MASTER", "SLAVE")), "_", "-")
	total, _ := t.number("totalReplicas", 1, math.MaxInt32)
	haPort, haHost := t.port("haListenPort"), t.host("brokerIP2")
	// A file that is refused for lack of --etcd is read as if it had it, so that the error is about that alone.
	elected := t.isGiven("etcd") || slices.ContainsFunc(failoverKeys, t.isOn)
	// Nothing in a master's file says whether it has slaves. Any broker with a name may.
	keys := []string{"brokerRole", "haListenPort", "brokerIP2", "totalReplicas"}
	if !slices.ContainsFunc(keys, t.has) {
		keys = []string{"brokerName", "brokerId"}
	}
	switch isClosed := t.isGiven("replica-listen") && t.given["replica-listen"] == ""; {
	case elected:
	case role == syncMaster || role == slave:
		t.set("role", role, "brokerRole")
	case t.isGiven("role") && !t.has("brokerRole"):
	case !isClosed || total > 1:
		t.set("role", asyncMaster, keys...)
	}
	role = t.effective("role")
	if elected || role == asyncMaster || role == syncMaster {
		if haPort == "" || haPort == "0" {
			haPort = portAbove(port)
		}
		t.set("replica-listen", net.JoinHostPort(host, haPort), keys...)
		t.advertiseReplica(haHost)
	}
	t.slaveKeys(role == slave, elected || t.isGiven("role"))
	t.copies(role, elected)
}

// advertiseReplica chooses the address that slaves call. Without one, the node gives them the address that clients use.
func (t *translator) advertiseReplica(haHost string) {
	host, port, err := net.SplitHostPort(t.effective("replica-listen"))
	if err != nil {
		return
	}
	if haHost != "" {
		t.set("replica-advertise", net.JoinHostPort(haHost, port), "brokerIP2")
		return
	}
	if host != "" && !isEveryAddress(host) || port == "0" || t.isGiven("replica-advertise") {
		return
	}
	own, forClients := hostAddresses(), t.effective("advertise")
	if named, _, err := net.SplitHostPort(forClients); err == nil {
		forClients = named
	}
	// Clients may come through NAT, where this port is rarely forwarded. An elected node is known by its address, which must stay.
	ip, err := netip.ParseAddr(forClients)
	isForeign := err == nil && !slices.Contains(own, ip) && !t.isGiven("advertise") && !t.isGiven("etcd")
	if forClients == "" || isLoopback(forClients) || isForeign && len(own) > 0 {
		address := net.JoinHostPort(preferredAddress(own), port)
		t.derive("replica-advertise", address, "the lack of brokerIP2")
		t.note("brokerIP2", "is missing, so replicas call %s, which is this host's: set the key if they reach it at another address", address)
	}
}

// slaveKeys are left aside if a flag has promoted the node.
func (t *translator) slaveKeys(isSlave, partIsGiven bool) {
	id, _ := t.number("brokerId", math.MinInt32, math.MaxInt32)
	master, reads := t.word("haMasterAddress"), t.boolean("slaveReadEnable")
	switch {
	case isSlave && id < 1 && !t.isGiven("broker-id"):
		t.refuse("brokerId", "must be 1 or more for a slave")
	case isSlave:
		t.set("broker-id", strconv.FormatInt(id, 10), "brokerId")
		t.set("master", master, "haMasterAddress")
	case partIsGiven:
	case id != 0:
		t.warn("brokerId", "is %d, but this is a master, with the id 0, as it is for RocketMQ: a slave needs brokerRole=SLAVE", id)
	case master != "":
		t.warn("haMasterAddress", "has no effect on a master: a slave needs brokerRole=SLAVE")
	}
	if isSlave && reads == "false" {
		t.warn("slaveReadEnable", "is false, which has no effect: consumers go on at a slave while its master is down")
	} else if !isSlave && reads == "true" {
		t.note("slaveReadEnable", "is true, and slaves serve pulls, but a master never sends a consumer to one")
	}
}

func (t *translator) copies(role string, elected bool) {
	copies, _ := t.number("inSyncReplicas", 1, math.MaxInt32)
	key := "inSyncReplicas"
	least, _ := t.number("minInSyncReplicas", 1, math.MaxInt32)
	if elected && least > copies {
		copies, key = least, "minInSyncReplicas"
	}
	peers := strings.FieldsFunc(t.word("dLegerPeers"), func(r rune) bool { return r == ';' })
	majority := int64(len(peers)/2 + 1)
	switch {
	case t.isOn("enableDLegerCommitLog") && len(peers) > 0:
		t.set("min-in-sync", strconv.FormatInt(majority, 10), "dLegerPeers")
	case t.isOn("enableAutoInSyncReplicas") && elected && least > 0:
		t.set("min-in-sync", strconv.FormatInt(least, 10), "minInSyncReplicas")
	case copies <= 1 || role == slave:
	case role == syncMaster && t.isOn("enableAutoInSyncReplicas") && t.isOn("enableSlaveActingMaster"):
		t.set("min-in-sync", strconv.FormatInt(max(least, 1), 10), "minInSyncReplicas", "enableAutoInSyncReplicas")
		if least <= 1 {
			t.warn("enableAutoInSyncReplicas", "is on, so the master stores messages alone while no slave is in sync: such a send has the status SLAVE_NOT_AVAILABLE")
		}
	case role == syncMaster && copies == node.DefaultMinInSync:
	case elected || role == syncMaster:
		t.set("min-in-sync", strconv.FormatInt(copies, 10), key)
	default:
		t.warn(key, "is %d, which has no effect, as with RocketMQ: a send waits for replicas only with brokerRole=SYNC_MASTER, or with --etcd", copies)
	}
}

func (t *translator) failover() {
	for _, key := range slices.Concat(failoverKeys, actingKeys) {
		switch {
		case !t.isOn(key):
		case t.isGiven("etcd"):
			t.note(key, "is met by --etcd, which elects a leader among the nodes of this brokerName")
		case slices.Contains(actingKeys, key):
			t.warn(key, "is met only in part: while a master is down its slave serves consumers, but timers, retries and transaction checks "+
				"wait for the master. For a node that takes over, give --etcd")
		default:
			t.refuse(key, "is not supported: failover is by etcd. Start each node of this brokerName with its file, "+
				"an empty store and --etcd URLS (see docs/replication.md)")
		}
	}
}
