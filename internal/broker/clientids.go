package broker

import (
	"cmp"
	"sync"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// clientIDs tracks which users' producers go by each client id, if there is an ACL. A reply is sent to
// an id, which anybody who has read the request can claim. The claim itself is
// not rejected, since containers on different hosts often share an id by chance.
type clientIDs struct {
	mu        sync.Mutex
	byID      map[string]map[*Session]*auth.Principal
	bySession map[*Session]string
}

func (c *clientIDs) claim(s *Session, user *auth.Principal, id string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old, known := c.bySession[s]; known && old != id {
		return errs.Unauthorized.Errorf("a producer cannot change its client id on one connection")
	}
	if c.byID == nil {
		c.byID, c.bySession = map[string]map[*Session]*auth.Principal{}, map[*Session]string{}
	}
	if c.byID[id] == nil {
		c.byID[id] = map[*Session]*auth.Principal{}
	}
	c.byID[id][s], c.bySession[s] = user, id
	return nil
}

func (c *clientIDs) release(s *Session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	id := c.bySession[s]
	delete(c.bySession, s)
	delete(c.byID[id], s)
	if len(c.byID[id]) == 0 {
		delete(c.byID, id)
	}
}

// userOf returns the user of a session's last heartbeat as a producer, or nil.
func (c *clientIDs) userOf(s *Session) *auth.Principal {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byID[c.bySession[s]][s]
}

// isContested reports whether several users claim an id.
func (c *clientIDs) isContested(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	users := map[string]bool{}
	for _, user := range c.byID[id] {
		users[user.Name()] = true
	}
	return len(users) > 1
}

// Requester returns the producer that waits for a reply. A reply needs no right: it is not stored,
// and its requester takes only one with the id that the request carried.
func (m Messages) Requester(reply *record.Message) (_ Client, clientID string, err error) {
	if err := cmp.Or(m.config.checkSize(len(reply.Body)), reply.Check()); err != nil {
		return nil, "", err
	}
	clientID = string(reply.Properties.Get("REPLY_TO_CLIENT"))
	if m.clientIDs.isContested(clientID) {
		return nil, "", errs.Unauthorized.Errorf("producers of several users have the client id %q, so the reply could reach the wrong one", clientID)
	}
	producer, online := m.producers.Find(clientID)
	if !online {
		return nil, "", errs.Unreachable.Errorf("the reply's REPLY_TO_CLIENT is %q, and no producer with that id is online", clientID)
	}
	return producer.client, clientID, nil
}
