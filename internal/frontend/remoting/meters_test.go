package remoting

import (
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func TestOnlySendsThatSucceededAndPullsThatDidNotWaitAreTimed(t *testing.T) {
	f := frontEnd{Config: Config{Requests: NewRequests()}, meters: new(stats.Meters)}
	f.count(stats.Outcome{Request: wire.SendMessageV2}, server.Uptime(), 990)
	f.count(stats.Outcome{Request: wire.SendMessageV2, Response: wire.Unavailable}, server.Uptime(), 100)
	f.count(stats.Outcome{Request: wire.PullMessage, Parked: true}, server.Uptime(), 100)
	f.count(stats.Outcome{Request: wire.PullMessage}, server.Uptime(), 7)
	sends, fetches := f.meters.Sends.Recent(), f.meters.Fetches.Recent()
	if sends.UpTo(time.Hour) != 990 || fetches.UpTo(time.Hour) != 7 || len(f.Requests.All()) != 4 {
		t.Errorf("got %+v and %+v", sends, fetches)
	}
}
