package remoting

import (
	"cmp"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// protocol is the name under which the metrics show this front end.
const protocol = "remoting"

// unsupportedRequest stands for every code that the broker does not serve, of which clients could make up any number.
const unsupportedRequest = -1

// NewRequests returns the histograms of this protocol's requests. They outlive a broker.
func NewRequests() *stats.Requests {
	return &stats.Requests{Protocol: protocol, Names: func(o stats.Outcome) (request, response string) {
		request, response = "unsupported", cmp.Or(responseNames[o.Response], strconv.Itoa(int(o.Response)))
		if o.Request != unsupportedRequest {
			request = wire.RequestName(int(o.Request))
		}
		return request, response
	}}
}

var responseNames = map[int32]string{
	wire.Success:           "success",
	wire.SystemError:       "system_error",
	wire.Busy:              "system_busy",
	wire.UnknownRequest:    "request_code_not_supported",
	wire.FlushTimeout:      "flush_disk_timeout",
	wire.NoSlave:           "slave_not_available",
	wire.SlaveTimeout:      "flush_slave_timeout",
	wire.IllegalMessage:    "message_illegal",
	wire.Unavailable:       "service_not_available",
	wire.NoPermission:      "no_permission",
	wire.NoTopic:           "topic_not_exist",
	wire.NothingNew:        "pull_not_found",
	wire.PullAgain:         "pull_retry_immediately",
	wire.OffsetMoved:       "pull_offset_moved",
	wire.NotFound:          "query_not_found",
	wire.BadExpression:     "subscription_parse_failed",
	wire.NoSubscription:    "subscription_not_exist",
	wire.StaleSubscription: "subscription_not_latest",
	wire.NoGroup:           "subscription_group_not_exist",
	wire.BadParameter:      "invalid_parameter",
	wire.ConsumerOffline:   "consumer_not_online",
	wire.PollingFull:       "polling_full",
	wire.PollingTimeout:    "polling_timeout",
	wire.IllegalOperation:  "illegal_operation",
	wire.ClientTimeout:     "consume_msg_timeout",
}

func outcomeOf(request wire.Header, response int) stats.Outcome {
	o := stats.Outcome{Request: int32(request.Code), Response: int32(response), OneWay: request.IsOneWay()}
	if response == wire.UnknownRequest {
		o.Request = unsupportedRequest
	}
	return o
}

// count adds requests that arrived together, and have ended now.
func (f *frontEnd) count(o stats.Outcome, arrived time.Duration, requests int64) {
	took := server.Uptime() - arrived
	f.Requests.Count(o, took, requests)
	switch code := int(o.Request); {
	case o.Response != wire.Success || o.OneWay || o.Parked:
	case wire.IsSend(code):
		f.meters.Sends.Observe(took, requests)
	case isPull(code):
		f.meters.Fetches.Observe(took, requests)
	}
}

// A requestCounter gathers one goroutine's requests that arrived together and ended alike,
// so that they read the clock and touch the shared meters once.
type requestCounter struct {
	frontEnd *frontEnd
	outcome  stats.Outcome
	arrived  time.Duration
	requests int64
}

func (c *requestCounter) add(outcome stats.Outcome, arrived time.Duration, requests int) {
	if outcome != c.outcome || arrived != c.arrived {
		c.flush()
		c.outcome, c.arrived = outcome, arrived
	}
	c.requests += int64(requests)
}

func (c *requestCounter) flush() {
	if c.requests > 0 {
		c.frontEnd.count(c.outcome, c.arrived, c.requests)
		c.requests = 0
	}
}
