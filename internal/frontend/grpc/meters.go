package grpc

import (
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
)

// protocol is the name under which the metrics show this front end.
const protocol = "grpc"

// NewRequests returns the histograms of this protocol's calls. They outlive a broker.
func NewRequests() *stats.Requests {
	return &stats.Requests{Protocol: protocol, Names: func(o stats.Outcome) (request, response string) {
		request, response = "unsupported", strings.ToLower(api.Code(o.Response).String())
		if o.Request >= 0 {
			request = methods[o.Request].name
		}
		if api.Code(o.Response) == api.Code_CODE_UNSPECIFIED {
			response = "cancelled"
		}
		return request, response
	}}
}

// count adds a call that has ended. A Telemetry stream that has served its time says nothing about latency.
func (r *call) count() {
	took, isGood := time.Since(r.arrived), r.code == api.Code_OK
	switch r.rpc.Method {
	case api.MessagingService_Telemetry_FullMethodName:
		if isGood || r.code == api.Code_CODE_UNSPECIFIED {
			return
		}
		took = 0
	case api.MessagingService_SendMessage_FullMethodName:
		if isGood {
			r.meters.Sends.Observe(took, 1)
		}
	}
	r.Requests.Count(stats.Outcome{Request: int32(r.method), Response: int32(r.code), Parked: r.isParked}, took, 1)
}
