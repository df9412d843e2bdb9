package broker

import (
	"maps"
	"net/netip"
	"sync"

	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/storage/record"
)

const (
	// maxFormerSenders bounds the closed connections whose client ids are remembered.
	maxFormerSenders = 4096
	// ownSenderGroups is how many producer groups any connection is remembered for.
	// It gets more only while all connections together have fewer than maxSenderGroups.
	ownSenderGroups, maxSenderGroups = 8, 16 << 10
)

// A sender is what is known of a connection as the source of half messages.
type sender struct {
	// The connection's goroutine changes these, under the lock of senders.
	clientID string
	// firstHalves has the handle of its first half message for each producer group that it has not left.
	firstHalves map[string]int64
}

// senders finds the connection that a half message came on, which needs no heartbeat.
type senders struct {
	mu        sync.Mutex
	byAddress map[netip.AddrPort]*Session
	// former has the client ids of closed ones. A message from before the first heartbeat names none itself.
	former map[netip.AddrPort]string
	// groups counts the entries of all firstHalves.
	groups int
}

func (all *senders) sent(s *Session, group []byte, handle int64) {
	if _, known := s.sender.firstHalves[string(group)]; known || len(group) > record.MaxNameLength || len(s.sender.firstHalves) >= groups.MaxMemberships {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(s.sender.firstHalves) >= ownSenderGroups && all.groups >= maxSenderGroups {
		return
	}
	all.groups++
	if all.byAddress == nil {
		all.byAddress, all.former = map[netip.AddrPort]*Session{}, map[netip.AddrPort]string{}
	}
	if s.sender.firstHalves == nil {
		s.sender.firstHalves = map[string]int64{}
	}
	all.byAddress[s.client.Address()], s.sender.firstHalves[string(group)] = s, handle
}

// heartbeat is how the Go client shows that a producer has stopped: it lists the others.
func (all *senders) heartbeat(s *Session, clientID string, producerGroups []string) {
	listed := map[string]bool{}
	for _, group := range producerGroups {
		listed[group] = true
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(clientID) <= maxClientIDLength && !record.HasSeparator(clientID) {
		s.sender.clientID = clientID
	}
	all.groups -= len(s.sender.firstHalves)
	maps.DeleteFunc(s.sender.firstHalves, func(group string, _ int64) bool { return !listed[group] })
	all.groups += len(s.sender.firstHalves)
}

func (all *senders) leave(s *Session, group string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.groups -= len(s.sender.firstHalves)
	delete(s.sender.firstHalves, group)
	all.groups += len(s.sender.firstHalves)
}

func (all *senders) close(s *Session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.groups -= len(s.sender.firstHalves)
	if all.byAddress[s.client.Address()] != s {
		return
	}
	delete(all.byAddress, s.client.Address())
	for address := range all.former {
		if len(all.former) < maxFormerSenders {
			break
		}
		delete(all.former, address)
	}
	all.former[s.client.Address()] = s.sender.clientID
}

// find returns the connection that sent a half message if it is still there, or else the client id that it had.
func (all *senders) find(half *transactions.Origin) (s *Session, clientID string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if s = all.byAddress[half.Address]; s != nil {
		// A later connection can have the same address, and gRPC clients can share a connection.
		if first, ok := s.sender.firstHalves[half.Group]; ok && first <= half.Handle && (half.ClientID == "" || half.ClientID == s.sender.clientID) {
			return s, ""
		}
	}
	if half.ClientID != "" {
		return nil, half.ClientID
	}
	return nil, all.former[half.Address]
}

// hasClientID reports whether a heartbeat has named the session's client.
func (all *senders) hasClientID(s *Session) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return s.sender.clientID != ""
}

// appendClientID names the client in a half message, if it is known and there is room.
func (s *sender) appendClientID(p record.Properties) record.Properties {
	if s.clientID != "" {
		if named := record.AppendProperty(p, record.PropertyProducerID, s.clientID); len(named) <= record.MaxPropertiesSize {
			return named
		}
	}
	return p
}
