package replica

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// Two nodes speak the highest version that both know. A new kind of message needs a new
// version. So does a new kind of frame, since a follower applies what it is sent: a leader
// may write one only while Status.Protocol, the lowest of all members, has reached it.
const (
	oldestVersion = 1
	// repairVersion adds queries, holes and the list of members.
	repairVersion = 2
	// extendedVersion adds the frames of POP and of recalls.
	extendedVersion = 2
	newestVersion   = 2
)

// checkReadable rejects a follower that would fail on the frames of a log.
func checkReadable(s *store.Store, version int) error {
	if version < extendedVersion && s.Replication().IsExtended() {
		return errors.New("the log has POP or recall state, which this replica's release cannot read: upgrade it")
	}
	return nil
}

// negotiate returns the version for a node that speaks those from oldest to newest. A node of version 1 gives no newest.
func negotiate(oldest, newest int) (int, error) {
	version := min(max(oldest, newest), newestVersion)
	if version < max(oldest, oldestVersion) {
		return 0, fmt.Errorf("the nodes share no version of the replicas' protocol: one speaks %d to %d, and the other %d to %d",
			oldestVersion, newestVersion, oldest, max(oldest, newest))
	}
	return version, nil
}

// A message is its kind, its length in four bytes, and its payload.
type kind byte

const (
	kindProof   kind = 'P' // either: a step of the exchange that may come before the hello
	kindHello   kind = 'H' // follower: a hello
	kindWelcome kind = 'W' // leader: a welcome
	kindLog     kind = 'L' // leader: a logHeader, then batches; with none it is a heartbeat
	kindAck     kind = 'A' // follower: the offset below which its log is durable
	kindOffsets kind = 'O' // follower: consumers' offsets; leader: the same, once they are committed
	kindResign  kind = 'R' // leader: it is stopping, and all is committed

	// These need repairVersion.
	kindHole    kind = 'D' // leader: a range of its log that is damaged for good
	kindMembers kind = 'M' // leader: a memberList
	kindWant    kind = 'N' // master: a range that it needs, on a slave's repair link
	kindBytes   kind = 'B' // either: what it has of such a range
)

const (
	logHeaderSize  = 5 * 8
	maxMessageSize = logHeaderSize + store.MaxBatchSize
	// writeTimeout is long, since the reading side notices a dead peer.
	writeTimeout = 30 * time.Second
)

var be = binary.BigEndian

// A hello is the first message of a connection. Its JSON form, like the welcome's, is part of the protocol.
type hello struct {
	// Version is the oldest that the caller speaks, which version 1 compares with its own.
	Version, Newest int
	// StatusOnly asks for a Status. It is also set with a Query, so that version 1 takes the caller for no follower.
	StatusOnly bool   `json:",omitempty"`
	Query      *query `json:"Question,omitempty"`
	Node       Node
	Namesrv    string
	// GRPC is the follower's address for gRPC clients. Client, with StatusOnly, asks the leader to serve the connection as that client's.
	GRPC   string         `json:",omitempty"`
	Client netip.AddrPort `json:",omitzero"`
	// Term is the one whose leader the follower is looking for, or 0 with fixed roles.
	Term    int64
	History store.History
	Offsets []offsets.Entry

	// Blank, Partial and Members are as in a replicaInfo.
	Blank, Partial bool
	Members        []memberRecord
	// Master is the address of the master that a slave has followed before.
	Master string
	// LacksQueueEnds asks for a snapshot.
	LacksQueueEnds bool
}

func (h hello) member() memberRecord {
	return memberRecord{Node: h.Node, Version: max(h.Version, h.Newest)}
}

func (h hello) info() *replicaInfo {
	return &replicaInfo{Node: h.Node, History: h.History, Blank: h.Blank, Partial: h.Partial}
}

// A query is a request that any node responds to, whatever its role. One field is set.
type query struct {
	// Info asks for a replicaInfo.
	Info bool `json:"Report,omitempty"`
	// Want asks for the bytes of a range that is damaged on the caller.
	Want *store.RepairRequest `json:",omitempty"`
	// From asks for the log from an offset on.
	From *int64 `json:",omitempty"`
	// Forget is the address of a member to retire.
	Forget string `json:",omitempty"`
	// RepairLink is the address of a slave that offers this connection for its master's repair requests.
	RepairLink string `json:"Lender,omitempty"`
}

// A result says what follows a welcome.
type result string

const (
	streaming  result = "streaming"
	realigning result = "reshape"  // the follower must apply the Realignment, and call again
	starting   result = "starting" // the leader is alive, and the follower must call again
	fetching   result = "fetching" // a starting master wants the follower's log from From on
	notLeading result = "not leading"
	rejected   result = "refused"
	answering  result = "answering" // the response to a query
	relaying   result = "relaying"  // the rest of the connection is a gRPC client's
)

// A welcome is the response to a hello.
type welcome struct {
	// Version is the one that was negotiated. Version 1 leaves it out.
	Version int
	Result  result `json:"Verdict"`
	// Address is the node's own, whatever the caller dialled. Version 1 leaves it out.
	Address     string             `json:",omitempty"`
	Reason      string             `json:",omitempty"`
	Realignment *store.Realignment `json:"Reshape,omitempty"`
	From        int64              `json:",omitempty"`
	Status      *Status            `json:",omitempty"`
	Info        *replicaInfo       `json:"Report,omitempty"`
	// End is where the log of a leader that is streaming ends now.
	End int64 `json:",omitempty"`
}

// A logHeader goes before the batches of a kindLog message.
type logHeader struct {
	Offset, SegmentStart, SegmentEnd int64
	// Committed and Start are the sender's.
	Committed, Start int64
}
