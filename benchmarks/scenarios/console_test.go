package scenarios

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/benchmarks/internal/proc"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/tools/child"
)

const (
	consoleTopics, consoleQueues, consoleGroups = 10_000, 4, 1000
	// consolePoll is the page's pause between two refreshes.
	consolePoll = 2 * time.Second
	// consolePeriod is how long the console keeps its tables with so many topics. Each measurement thus pays for them once.
	consolePeriod = 20 * time.Second
)

// consolePages has what each kind of page asks for in one refresh, after "node".
var consolePages = [][]string{
	{"overview?after=NOW", "lags?sort=-lag&limit=5"},
	{"topics?sort=-rate&offset=5000"},
	{"topics?sort=name&filter=topic-12"},
	{"lags?sort=-lag"},
	{"groups?sort=-lag"},
}

// BenchmarkConsole has a broker with 10,000 topics, each with a message and a group's offsets in every queue. It gives the
// processor time of that broker while pages are open and nothing else happens, as a percentage of its time under full load.
// That is an upper bound, since it includes the idle broker. It also gives the time of the pages' requests, without and with the load.
func BenchmarkConsole(b *testing.B) {
	broker := start(b, child.Command(executable, b.TempDir()))
	fillForConsole(b, dial(b, broker.Broker))
	// cores returns how many the broker keeps busy during work, and the times of the pages' requests, sorted.
	cores := func(pages int, work func()) (float64, []time.Duration) {
		process, began := proc.Process(broker.Pid()), time.Now()
		before, err := process.CPU()
		must(b, err)
		closePages := openPages(b, broker.HTTP, pages)
		work()
		times := closePages()
		after, err := process.CPU()
		must(b, err)
		return float64(after-before) / float64(time.Since(began)), times
	}
	sleep := func(pause time.Duration) func() { return func() { time.Sleep(pause) } }
	time.Sleep(3 * time.Second) // The broker saves the offsets.
	idle, _ := cores(0, sleep(3*time.Second))
	one, _ := cores(1, sleep(consolePeriod))
	twenty, quiet := cores(20, sleep(consolePeriod))
	loaded, busy := cores(20, func() {
		r := benchResult(b, exec.Command(executable, "bench", "--target", broker.Namesrv, "--duration", "6s", "--read-back=false", "--json", "-"))
		b.ReportMetric(r.MessagesPerSec, "sent/s")
	})
	b.ReportMetric(loaded, "cores-loaded")
	for name, used := range map[string]float64{"idle": idle, "1-page": one, "20-pages": twenty} {
		b.ReportMetric(1000*used, "cpu-ms/s-"+name)
		b.ReportMetric(100*used/loaded, "%-of-loaded-"+name)
	}
	for name, times := range map[string][]time.Duration{"quiet": quiet, "loaded": busy} {
		b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms-"+name)
		b.ReportMetric(times[len(times)-1].Seconds()*1000, "max-ms-"+name)
	}
}

func fillForConsole(b *testing.B, conn *client.Conn) {
	var filling errgroup.Group
	filling.SetLimit(64)
	for i := range consoleTopics {
		filling.Go(func() error {
			topic := fmt.Sprint("topic-", i)
			err := conn.CreateTopic(b.Context(), topic, consoleQueues)
			for id := 0; id < consoleQueues && err == nil; id++ {
				q := client.Queue{Topic: topic, ID: id}
				commit := q.Request(wire.UpdateConsumerOffset)
				commit.Fields["consumerGroup"], commit.Fields["commitOffset"] = fmt.Sprint("group-", i%consoleGroups), "0"
				if _, err = conn.Send(b.Context(), q, nil, []byte("b")); err == nil {
					_, err = conn.Do(b.Context(), commit)
				}
			}
			return err
		})
	}
	must(b, filling.Wait())
}

// openPages polls as so many open pages would, until closePages, which returns the time of each request for a table or a chart.
func openPages(b *testing.B, address string, count int) (closePages func() []time.Duration) {
	ctx, cancel := context.WithCancel(b.Context())
	var polling sync.WaitGroup
	times := make([][]time.Duration, count)
	for i := range count {
		polling.Go(func() {
			transport := new(http.Transport)
			defer transport.CloseIdleConnections()
			expiries := map[string]time.Time{}
			for pause := consolePoll * time.Duration(i) / time.Duration(count); ; pause = consolePoll {
				select {
				case <-ctx.Done():
					return
				case <-time.After(pause):
				}
				for _, path := range slices.Concat([]string{"node"}, consolePages[i%len(consolePages)]) {
					began := time.Now()
					if began.Before(expiries[path]) {
						continue
					}
					query := strings.Replace(path, "NOW", strconv.FormatInt(began.Add(-consolePoll).UnixMilli(), 10), 1)
					expires, err := fetch(transport, "http://"+address+"/console/api/"+query)
					if err != nil {
						b.Error(err)
					}
					expiries[path] = time.Now().Add(expires)
					if path != "node" {
						times[i] = append(times[i], time.Since(began))
					}
				}
			}
		})
	}
	return func() []time.Duration {
		cancel()
		polling.Wait()
		return slices.Sorted(slices.Values(slices.Concat(times...)))
	}
}

// fetch returns how long the page keeps the response.
func fetch(transport *http.Transport, url string) (expires time.Duration, err error) {
	response, err := (&http.Client{Transport: transport}).Get(url)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	var page struct {
		ExpiresMillis int64 `json:"expires_ms"`
	}
	if response.StatusCode != http.StatusOK || json.Unmarshal(body, &page) != nil {
		return 0, fmt.Errorf("%s: %s", url, body)
	}
	return time.Duration(page.ExpiresMillis) * time.Millisecond, nil
}
