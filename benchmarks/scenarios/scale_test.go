package scenarios

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/benchmarks/internal/proc"
	"github.com/uringmq/uringmq/engine"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/tools/child"
)

// fillAndDie writes 1 KiB messages with keys to 10,000 queues until the log has a size, and kills itself.
func fillAndDie(dir, size string) error {
	ctx := context.Background()
	goal, sizeErr := humanize.ParseBytes(size)
	s, err := engine.Open(dir, engine.Options{})
	if err := errors.Join(err, sizeErr); err != nil {
		return err
	}
	topic, err := s.CreateTopic(ctx, "t", 10_000)
	body := make([]byte, 1024)
	for n := 0; err == nil && (n%1000 > 0 || s.Stats().LogBytes < int64(goal)); n++ {
		q, _ := topic.Queue(n % topic.Queues())
		_, err = q.Submit(ctx, engine.Message{Body: body, Keys: []string{strconv.Itoa(n)}})
	}
	if err != nil {
		return err
	}
	return syscall.Kill(os.Getpid(), syscall.SIGKILL)
}

func BenchmarkRestartAfterKill(b *testing.B) {
	dir := b.TempDir()
	for _, size := range []string{"1GB", "5GB", "10GB", "10.2GB"} {
		b.Run(size, func(b *testing.B) {
			self, err := os.Executable()
			must(b, err)
			if output, _ := exec.Command(self, fillArgument, dir, size).CombinedOutput(); len(output) > 0 {
				b.Fatalf("%s", output)
			}
			must(b, proc.Evict(dir))
			began := time.Now()
			broker := start(b, child.Command(executable, dir))
			_, err = dial(b, broker.Broker).Send(b.Context(), client.Queue{Topic: "t", ID: 9999}, nil, []byte("b"))
			must(b, err)
			b.ReportMetric(time.Since(began).Seconds(), "s-to-first-ack")
			var replayed float64
			if _, figures, ok := strings.Cut(broker.Log(), "replayed_bytes="); ok {
				_, _ = fmt.Sscan(figures, &replayed)
			}
			b.ReportMetric(replayed/1e6, "MB-replayed")
		})
	}
}

func BenchmarkManyQueues(b *testing.B) {
	const topics, queuesEach, rounds, workers = 10_000, 10, 20, 256
	serve := child.Command(executable, b.TempDir())
	limited := exec.Command("sh", append([]string{"-c", `ulimit -n 1024 && exec "$0" "$@"`}, serve.Args...)...)
	limited.Env = serve.Env
	broker := start(b, limited)
	ctx, conn, peakMemory := b.Context(), dial(b, broker.Broker), proc.Process(broker.Pid()).WatchMemory()
	var creations [topics]time.Duration
	for i := range creations {
		began := time.Now()
		must(b, conn.CreateTopic(ctx, "t"+strconv.Itoa(i), queuesEach))
		creations[i] = time.Since(began)
	}
	median := func(d []time.Duration) float64 {
		return float64(slices.Sorted(slices.Values(d))[len(d)/2].Microseconds())
	}
	b.ReportMetric(median(creations[:500]), "µs/first-topics")
	b.ReportMetric(median(creations[topics-500:]), "µs/last-topics")

	eachQueue := func(do func(client.Queue) error) {
		var group errgroup.Group
		for worker := range workers {
			group.Go(func() (err error) {
				for n := worker; n < topics*queuesEach && err == nil; n += workers {
					err = do(client.Queue{Topic: "t" + strconv.Itoa(n/queuesEach), ID: n % queuesEach})
				}
				return err
			})
		}
		must(b, group.Wait())
	}
	for range rounds { // more entries than stay in memory, so that every queue gets a file
		eachQueue(func(q client.Queue) error {
			_, err := conn.Send(ctx, q, nil, make([]byte, 128))
			return err
		})
	}
	eachQueue(func(q client.Queue) error {
		pulled, err := conn.Pull(ctx, q.PullRequest(0, 32, "*", 0))
		if err == nil && (pulled.Code != wire.Success || len(pulled.Records) != rounds) {
			err = fmt.Errorf("%+v has %d messages", q, len(pulled.Records))
		}
		return err
	})
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", broker.Pid()))
	must(b, errors.Join(err, broker.Stop()))
	b.ReportMetric(float64(len(descriptors)), "descriptors")
	b.ReportMetric(float64(peakMemory()>>20), "peak-MiB")
}

// BenchmarkTopicsUpToTheMemory sends to new topics until one is refused, and then leaves the broker idle.
func BenchmarkTopicsUpToTheMemory(b *testing.B) {
	const most, idle = 96_000, 5 * time.Second
	broker := start(b, child.Command(executable, b.TempDir(), "--memory", "512MiB"))
	process, conn := proc.Process(broker.Pid()), dial(b, broker.Broker)
	peakMemory, topics := process.WatchMemory(), 0
	for ; topics < most; topics++ {
		_, err := conn.Send(b.Context(), client.Queue{Topic: "t" + strconv.Itoa(topics)}, nil, []byte("b"))
		if client.HasCode(err, wire.NoPermission) {
			break
		}
		must(b, err)
	}
	before, err := process.CPU()
	must(b, err)
	time.Sleep(idle)
	after, err := process.CPU()
	must(b, err)
	b.ReportMetric(float64(topics), "topics")
	b.ReportMetric(float64(peakMemory()>>20), "peak-MiB")
	b.ReportMetric(100*float64(after-before)/float64(idle), "%-CPU-idle")
}

func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		broker := start(b, child.Command(executable, b.TempDir()))
		b.StopTimer()
		must(b, broker.Stop())
		b.StartTimer()
	}
}
