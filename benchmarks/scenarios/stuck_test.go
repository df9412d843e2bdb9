package scenarios

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/tools/child"
)

// BenchmarkStuckConsumers times a healthy pull, and then SIGTERM, each just after 1,000 consumers have asked for
// 4 MiB messages and stopped reading.
func BenchmarkStuckConsumers(b *testing.B) {
	for _, c := range []struct {
		memory string
		pulls  int
		cold   bool
	}{{"4GiB", 1, false}, {"4GiB", 100, false}, {"4GiB", 1, true}, {"128MiB", 1, false}, {"128MiB", 100, false}, {"128MiB", 1, true}} {
		b.Run(fmt.Sprintf("%s,pulls=%d,cold=%t", c.memory, c.pulls, c.cold), func(b *testing.B) {
			dir := b.TempDir()
			broker := start(b, child.Command(executable, dir, "--memory", c.memory))
			conn, large := dial(b, broker.Broker), client.Queue{Topic: "large"}
			_, err := conn.Send(b.Context(), large, nil, make([]byte, 4<<20))
			must(b, err)
			if c.cold {
				must(b, broker.Stop())
				broker = start(b, child.Command(executable, dir, "--memory", c.memory))
				conn = dial(b, broker.Broker)
			}
			pull := large.PullRequest(0, 1, "*", 0)
			var pulls []byte
			for range c.pulls {
				pulls = pull.Encode(pulls)
			}
			stick := func() (sockets []net.Conn) {
				for range 1000 {
					socket, err := net.Dial("tcp", broker.Broker)
					must(b, err)
					b.Cleanup(func() { _ = socket.Close() })
					sockets = append(sockets, socket)
				}
				for _, socket := range sockets {
					_, err = socket.Write(pulls)
					must(b, err)
				}
				time.Sleep(100 * time.Millisecond) // so that they come first
				return sockets
			}

			sockets, began := stick(), time.Now()
			pull.Wait = time.Minute
			pulled, err := conn.Pull(b.Context(), pull)
			must(b, err)
			if len(pulled.Records) != 1 {
				b.Fatalf("got code %d", pulled.Code)
			}
			b.ReportMetric(time.Since(began).Seconds(), "pull-s")
			for _, socket := range sockets {
				must(b, socket.Close())
			}

			stick()
			began = time.Now()
			must(b, broker.Stop())
			b.ReportMetric(time.Since(began).Seconds(), "stop-s")
			b.ReportMetric(0, "ns/op")
		})
	}
}
