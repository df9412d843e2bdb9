package broker

import (
	"bytes"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/remoting"
)

const propertyCluster = "CLUSTER"

// Storing these messages as plain ones would deliver them early, or uncommitted.
var (
	errNoTransactions = remoting.Errorf(remoting.IllegalMessage, "transactional messages are not supported")
	errNoDelays       = remoting.Errorf(remoting.IllegalMessage, "delayed and timed messages are not supported")
)

// inspected is what the broker needs to know of a producer's properties.
type inspected struct {
	uniqueKey []byte
	hasOurs   bool
}

// isOurs is true of the properties that a forwarded message must not carry over.
func isOurs(name []byte) bool { return string(name) == propertyCluster || string(name) == "POP_CK" }

func inspect(properties record.Properties) (seen inspected, err error) {
	for name, value := range properties.All() {
		switch string(name) {
		case record.PropertyUniqueKey:
			seen.uniqueKey = value
		case "TRAN_MSG":
			if bytes.EqualFold(value, []byte("true")) {
				err = errNoTransactions
			}
		case "DELAY", "TIMER_DELAY_SEC", "TIMER_DELAY_MS", "TIMER_DELIVER_MS":
			var now int64
			if string(name) == "TIMER_DELIVER_MS" {
				now = time.Now().UnixMilli()
			}
			if due, bad := strconv.ParseInt(string(value), 10, 64); len(value) > 0 && (bad != nil || due > now) {
				err = errNoDelays
			}
		default:
			seen.hasOurs = seen.hasOurs || isOurs(name)
		}
	}
	return seen, err
}
