package wire

// Version5 is the ordinal of release 5.0.0.
const Version5 = 413

// LosesMessagesByError reports whether the sender would misread an error response, and so must get none.
// Apache's Go client up to v2.1.2 takes any response to a send-back for success, and drops the message.
// Java 4 takes any error to an offset query for "no offset", and skips to the queue's end.
func (c *Command) LosesMessagesByError() bool {
	switch c.Code {
	case SendMessageBack:
		return c.FromGo && c.Version < Version
	case QueryConsumerOffset:
		return !c.FromGo && c.Version < Version5
	}
	return false
}
