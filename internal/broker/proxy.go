package broker

import "github.com/uringmq/uringmq/internal/broker/transactions"

// proxyClientID is what every rocketmq-proxy calls itself in the heartbeats for its clients' transactions.
const proxyClientID = "rmq-proxy-producer-client"

// checkedThrough returns the connection on which the sender of a half message takes checks. That is its own, unless it
// is rocketmq-proxy: that sends on a connection that has no heartbeats and drops checks, and listens on another.
func (b *Broker) checkedThrough(sender *session, half *transactions.Origin) *session {
	b.senders.mu.Lock()
	isNamed := sender.sender.clientID != ""
	b.senders.mu.Unlock()
	if isNamed {
		return sender
	}
	for _, c := range b.producers.Members(half.Group) {
		conn := c.Conn.conn
		if c.ID == proxyClientID && conn.Remote.Addr() == half.Address.Addr() && (conn.MayPublish == nil || conn.MayPublish([]byte(half.Topic))) {
			return c.Conn
		}
	}
	return sender
}
