package broker

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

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
	// reads counts the times that requests have arrived.
	reads atomic.Int64

	// The connection's goroutine changes these, under the lock of senders.
	clientID string
	// firstHalves has the handle of its first half message for each producer group that it has not left.
	firstHalves map[string]int64
}

// senders finds the connection that a half message came on, which needs no heartbeat.
type senders struct {
	mu        sync.Mutex
	byAddress map[netip.AddrPort]*session
	// former has the client ids of closed ones. A message from before the first heartbeat names none itself.
	former map[netip.AddrPort]string
	// groups counts the entries of all firstHalves.
	groups int
}

func (all *senders) sent(s *session, group []byte, handle int64) {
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
		all.byAddress, all.former = map[netip.AddrPort]*session{}, map[netip.AddrPort]string{}
	}
	if s.sender.firstHalves == nil {
		s.sender.firstHalves = map[string]int64{}
	}
	all.byAddress[s.conn.Remote], s.sender.firstHalves[string(group)] = s, handle
}

// heartbeat is how the Go client shows that a producer has stopped: it lists the others.
func (all *senders) heartbeat(s *session, clientID string, producers []groups.Declaration) {
	listed := map[string]bool{}
	for _, p := range producers {
		listed[p.Group] = true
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

func (all *senders) leave(s *session, group string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.groups -= len(s.sender.firstHalves)
	delete(s.sender.firstHalves, group)
	all.groups += len(s.sender.firstHalves)
}

func (all *senders) close(s *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.groups -= len(s.sender.firstHalves)
	if all.byAddress[s.conn.Remote] != s {
		return
	}
	delete(all.byAddress, s.conn.Remote)
	for address := range all.former {
		if len(all.former) < maxFormerSenders {
			break
		}
		delete(all.former, address)
	}
	all.former[s.conn.Remote] = s.sender.clientID
}

// find returns the connection that sent a half message if it is still there, or else the client id that it had.
func (all *senders) find(half *transactions.Origin) (s *session, clientID string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if s = all.byAddress[half.Address]; s != nil {
		// A later connection can have the same address.
		if first, ok := s.sender.firstHalves[half.Group]; ok && first <= half.Handle {
			return s, ""
		}
	}
	if half.ClientID != "" {
		return nil, half.ClientID
	}
	return nil, all.former[half.Address]
}

// appendProducerID names the client in a half message, if it is known and there is room.
func (s *session) appendProducerID(p record.Properties) record.Properties {
	if s.sender.clientID != "" {
		if named := record.AppendProperty(p, record.PropertyProducerID, s.sender.clientID); len(named) <= record.MaxPropertiesSize {
			return named
		}
	}
	return p
}

// producerFor picks the producer that is likeliest to know a transaction's outcome. Another
// member of the group may see nothing of a transaction that is still open, and roll it back.
func (b *Broker) producerFor(half *transactions.Origin) (_ transactions.Producer, isSender bool) {
	s, clientID := b.senders.find(half)
	if s != nil {
		return b.checkedThrough(s, half), true
	}
	// Anybody can join a producer group, and a check shows the message.
	online := slices.DeleteFunc(b.producers.Members(half.Group), func(c groups.Member[*session]) bool {
		return c.Conn.conn.MayPublish != nil && !c.Conn.conn.MayPublish([]byte(half.Topic))
	})
	if len(online) == 0 {
		return nil, false
	}
	const sameHost, sameID = 1, 2
	likeness := func(c groups.Member[*session]) (score int) {
		if c.Conn.conn.Remote.Addr() == half.Address.Addr() {
			score += sameHost
		}
		if c.ID == clientID {
			score += sameID
		}
		return score
	}
	best := slices.MaxFunc(online, func(a, b groups.Member[*session]) int { return likeness(a) - likeness(b) })
	if likeness(best) >= sameID {
		return best.Conn, true // the most recently seen of that id
	}
	online = slices.DeleteFunc(online, func(c groups.Member[*session]) bool { return likeness(c) < likeness(best) })
	return online[rand.IntN(len(online))].Conn, false
}
