package remoting

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// A peer is a client as the broker and other connections call it. It implements broker.Client.
type peer struct {
	conn       *server.Conn
	brokerName string
	// activity counts the times that requests have arrived.
	activity atomic.Int64
	// relayed is the bytes of the relayed requests to which this client has yet to respond.
	relayed atomic.Int64

	// changed has the groups whose change the client has yet to hear of. Several changes of one group
	// make one notice, so a stuck client costs little. A goroutine of sending writes them while notifying.
	mu        sync.Mutex
	changed   map[string]bool
	notifying bool
	sending   *sync.WaitGroup
}

func (p *peer) Address() netip.AddrPort { return p.conn.Remote }

func (p *peer) Activity() int64 { return p.activity.Load() }

func (p *peer) CheckTransaction(half record.Record) bool {
	key := string(half.Properties().Get(record.PropertyUniqueKey))
	return p.conn.Outbox.TrySend(wire.CheckTransaction, half,
		intField("commitLogOffset", half.LogOffset()), intField("tranStateTableOffset", 0),
		wire.TextField("msgId", key), wire.TextField("transactionId", key),
		wire.TextField("offsetMsgId", string(record.AppendOffsetID(nil, half.StoreHost(), half.LogOffset()))),
		wire.TextField("topic", string(half.Topic())), wire.TextField("bname", p.brokerName))
}

func (p *peer) ResetOffsets(as groups.Library, reset *broker.ResetRequest, to []broker.QueueOffset) error {
	return p.conn.Outbox.Send(wire.ResetClientOffset, resetBody(as.Language, offsetTable(p.brokerName, reset.Topic, to)),
		wire.TextField("topic", reset.Topic), wire.TextField("group", reset.Group), intField("timestamp", reset.Time), wire.TextField("isForce", "true"))
}

func (p *peer) GroupChanged(group string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.changed == nil {
		p.changed = map[string]bool{}
	}
	p.changed[group] = true
	if !p.notifying {
		p.notifying = true
		p.sending.Go(p.notify)
	}
}

func (p *peer) notify() {
	for changed := p.takeChanged(); changed != nil; changed = p.takeChanged() {
		for _, group := range changed {
			p.conn.Outbox.Write(wire.NotifyConsumersChanged, nil, wire.TextField("consumerGroup", group))
		}
	}
}

func (p *peer) takeChanged() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	changed := slices.Sorted(maps.Keys(p.changed))
	p.changed, p.notifying = nil, changed != nil
	return changed
}
