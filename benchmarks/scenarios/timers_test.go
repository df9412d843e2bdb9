package scenarios

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/benchmarks/internal/proc"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/child"
)

// sendAll sends the frames round and round without waiting, and checks every response.
func sendAll(b *testing.B, address string, frames [][]byte, count int) {
	socket, err := net.Dial("tcp", address)
	must(b, err)
	var writing errgroup.Group
	writing.Go(func() error {
		out := bufio.NewWriterSize(socket, 256<<10)
		for n := range count {
			_, _ = out.Write(frames[n%len(frames)]) // Flush repeats the error
		}
		return out.Flush()
	})
	var response wire.Command
	for reader := wire.NewReader(socket); count > 0; count-- {
		must(b, reader.Read(&response))
		if response.Code != wire.Success {
			b.Fatalf("code %d: %s", response.Code, response.Remark)
		}
	}
	must(b, writing.Wait())
	must(b, socket.Close())
}

// lateness times timers from when they were due until a waiting consumer has them.
func lateness(b *testing.B, conn *client.Conn, label string) {
	q, late := client.Queue{Topic: label}, make([]time.Duration, 300)
	for i := range late {
		due := time.Now().Add(time.Duration(5+rand.IntN(40)) * time.Millisecond).UnixMilli()
		_, err := conn.Send(b.Context(), q, record.AppendProperty(nil, record.PropertyDeliverTime, strconv.FormatInt(due, 10)), []byte("b"))
		must(b, err)
		pulled, err := conn.Pull(b.Context(), q.PullRequest(int64(i), 1, "*", time.Minute))
		late[i] = time.Since(time.UnixMilli(due))
		if err != nil || len(pulled.Records) != 1 || late[i] < 0 {
			b.Fatalf("%+v, %v late: %v", pulled, late[i], err)
		}
	}
	slices.Sort(late)
	b.ReportMetric(late[len(late)/2].Seconds()*1000, "ms-late-median-"+label)
	b.ReportMetric(late[len(late)-1].Seconds()*1000, "ms-late-worst-"+label)
}

func BenchmarkTenMillionTimers(b *testing.B) {
	const count = 10_000_000
	framesWith := func(name string, value func() int64) (frames [][]byte) {
		for range 10_000 {
			frames = append(frames, client.Queue{Topic: "t"}.SendRequest(record.AppendProperty(nil, name, fmt.Sprint(value())), make([]byte, 16)).Encode(nil))
		}
		return frames
	}
	withinAYear := func() int64 { return 3600 + rand.Int64N(365*86400) }
	fill := func(dir, property, label string) {
		broker := start(b, child.Command(executable, dir))
		frames, peak, began := framesWith(property, withinAYear), proc.Process(broker.Pid()).WatchMemory(), time.Now()
		sendAll(b, broker.Broker, frames, count)
		b.ReportMetric(count/time.Since(began).Seconds(), label+"/s")
		b.ReportMetric(float64(peak()>>20), "MiB-taking-"+label)
		broker.Kill()
	}
	dir := b.TempDir()
	fill(b.TempDir(), "NO_TIMER_AT_ALL", "plain")
	fill(dir, record.PropertyDelaySeconds, "timers")

	began := time.Now()
	broker := start(b, child.Command(executable, dir))
	b.ReportMetric(time.Since(began).Seconds(), "s-to-restart")
	conn, peak := dial(b, broker.Broker), proc.Process(broker.Pid()).WatchMemory()
	lateness(b, conn, "pending")
	b.ReportMetric(float64(peak()>>20), "MiB-holding")

	const burst = 1_000_000
	due := time.Now().Add(20 * time.Second)
	sendAll(b, broker.Broker, framesWith(record.PropertyDeliverTime, due.UnixMilli), burst)
	for end := int64(0); end < burst; {
		pulled, err := conn.Pull(b.Context(), client.Queue{Topic: "t"}.PullRequest(end, 1, "*", time.Minute))
		must(b, err)
		end = pulled.Max
	}
	b.ReportMetric(burst/time.Since(due).Seconds(), "deliveries/s")
}

func BenchmarkTimerLateness(b *testing.B) {
	lateness(b, dial(b, start(b, child.Command(executable, b.TempDir())).Broker), "idle")
}
