package brokerconf

import (
	"math"
	"net"
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/node"
)

const (
	asyncMaster = string(node.AsyncMaster)
	syncMaster  = string(node.SyncMaster)
	slave       = string(node.Slave)
)

// replicas sets the node's part, given where the broker listens.
func (t *translator) replicas(host, port string) {
	role := strings.ReplaceAll(strings.ToLower(t.oneOf("brokerRole", "ASYNC_MASTER", "SYNC_MASTER", "SLAVE")), "_", "-")
	total, _ := t.number("totalReplicas", 1, math.MaxInt32)
	haPort, haHost := t.port("haListenPort"), t.host("brokerIP2")
	elected := t.isGiven("etcd")
	switch {
	case elected:
	case role == syncMaster || role == slave:
		t.set("role", role, "brokerRole")
	case haPort != "" || haHost != "" || total > 1:
		t.set("role", asyncMaster, "brokerRole", "haListenPort", "brokerIP2", "totalReplicas")
	case t.isGiven("replica-listen"):
		t.set("role", role, "brokerRole")
	case role == asyncMaster && !t.isGiven("role"):
		// Nearly every file says so, with slaves or without, and their port gives away the whole log.
		t.note("brokerRole", "is ASYNC_MASTER and no key speaks of slaves, so their port stays closed: if there are any, add haListenPort=%s", portAbove(port))
	}
	role = t.effective("role")
	if elected || role == asyncMaster || role == syncMaster {
		if haPort == "" || haPort == "0" {
			haPort = portAbove(port)
		}
		t.set("replica-listen", net.JoinHostPort(host, haPort), "brokerRole", "haListenPort", "brokerIP2", "totalReplicas")
		if haHost != "" && t.effective("replica-listen") != "" {
			t.set("replica-advertise", net.JoinHostPort(haHost, portOf(t.effective("replica-listen"))), "brokerIP2")
		}
	}
	t.slaveKeys(role == slave, elected || t.isGiven("role"))
	t.copies(role, elected)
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
		t.refuse("brokerId", "is %d, but a master has the id 0: correct it, or set brokerRole=SLAVE", id)
	case master != "":
		t.refuse("haMasterAddress", "goes with brokerRole=SLAVE")
	}
	if isSlave && reads == "false" {
		t.refuse("slaveReadEnable", "is false, but a slave always serves pulls: set it to true")
	} else if !isSlave && reads == "true" {
		t.note("slaveReadEnable", "is true, and slaves serve pulls, but a master never sends a consumer to one")
	}
}

func (t *translator) copies(role string, elected bool) {
	switch copies, _ := t.number("inSyncReplicas", 1, math.MaxInt32); {
	case copies <= 1 || role == slave || role == syncMaster && copies == 2:
	case elected:
		t.set("min-in-sync", strconv.FormatInt(copies, 10), "inSyncReplicas")
	default:
		t.refuse("inSyncReplicas", "is %d, but a send is sure of 2 copies only with brokerRole=SYNC_MASTER, and of more only with --etcd", copies)
	}
}
