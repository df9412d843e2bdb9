package offsets

import (
	"crypto/sha256"
	"slices"
)

// A running consumer keeps its offset while the store is restored from a backup, emptied, or
// replaced by a replica that had less. Other messages then get the offsets that it has passed.
// Two things give such an offset away:
//
//   - It is beyond the queue's end.
//   - It is beyond where the queue ended at this broker's start, and yet a push consumer, which
//     gets every offset from its broker, has neither asked this one for it nor pulled its way there.
//
// A consumer that has done either is verified.

const (
	// maxVerifiedClients is how many of a queue's latest consumers are remembered. It has one at a time.
	maxVerifiedClients = 4
	// maxUnreserved bounds the verifications that no reservation pays for.
	maxUnreserved = 1 << 16
)

// A verification is what this broker knows of whether a group's consumers of a queue are in its history.
type verification struct {
	// clients are verified. One whose id is unknown is "", and stands for any.
	clients []string
	// suspect says that a stored offset was moved past the queue's end at the start while no consumer was verified.
	suspect bool
}

// verified holds the verifications. Once it is full, everybody who is not in it counts as verified.
type verified struct {
	byKey map[key]verification
	// unreserved has the keys that were verified without a reservation, oldest first.
	unreserved []key
}

func (v *verified) get(k key) verification {
	found, known := v.byKey[k]
	if !known && len(v.byKey) >= maxAllOffsets {
		found.clients = []string{""}
	}
	return found
}

func (v *verified) put(k key, value verification) {
	if v.byKey == nil {
		v.byKey = map[key]verification{}
	}
	if _, known := v.byKey[k]; known || len(v.byKey) < maxAllOffsets {
		v.byKey[k] = value
	}
}

func (v *verified) hasAny(k key) bool { return len(v.get(k).clients) > 0 }

func (v *verified) has(k key, clientID string) bool {
	clients := v.get(k).clients
	return slices.Contains(clients, shorten(clientID)) || slices.Contains(clients, "")
}

func (v *verified) add(k key, clientID string) {
	clientID = shorten(clientID)
	if clients := v.get(k).clients; !slices.Contains(clients, clientID) {
		v.put(k, verification{clients: append(clients[max(len(clients)+1-maxVerifiedClients, 0):], clientID)})
	}
}

// addReserved does nothing if there is no room for the group, whose pulls are then rejected.
func (v *verified) addReserved(k key, clientID string, c *committed) {
	if _, err := c.reserve(k.group, k.queue.Topic()); err == nil {
		v.add(k, clientID)
	}
}

// addUnreserved is for a group that may be made up, or whose first heartbeat is yet to come.
// Only the latest of these are remembered, so that merely asking takes no lasting memory.
func (v *verified) addUnreserved(k key, c *committed) {
	if v.hasAny(k) {
		return
	}
	if int64(len(v.unreserved)) > min(maxUnreserved, c.memory.Limit()/16/offsetCost) {
		oldest := v.unreserved[0]
		v.unreserved = v.unreserved[1:]
		if !c.isReserved(oldest) {
			v.forget(oldest)
		}
	}
	v.unreserved = append(v.unreserved, k)
	v.add(k, "")
}

func (v *verified) forget(k key) { delete(v.byKey, k) }

// lastSafe is a group's offset without what it has committed since the start, unless a consumer is verified.
func (v *verified) lastSafe(k key, c *committed) int64 {
	offset, _ := c.get(k)
	if v.hasAny(k) {
		return offset
	}
	return min(offset, k.queue.Recovered())
}

// shorten bounds the memory of a client's id.
func shorten(clientID string) string {
	if len(clientID) <= sha256.Size {
		return clientID
	}
	sum := sha256.Sum256([]byte(clientID))
	return string(sum[:])
}
