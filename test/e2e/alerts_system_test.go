//go:build system

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/clock/clocktest"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

const alertsFile = "../../deploy/alerts.yml"

// A fault makes a healthy node, and returns it with a function that brings an alert's cause about.
type fault func(t *testing.T) (f *fixture, strike func())

// roomy has a file system of its own, so that no alert depends on how full the machine's is.
func roomy(t *testing.T, options store.Options, changes ...func(*fixture)) *fixture {
	dir := t.TempDir()
	must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=128m"))
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return newFixture(t, options, append(changes, func(f *fixture) { f.config.Dir = dir })...)
}

func onDevice(t *testing.T) (*fixture, *simdisk.Device) {
	device := simdisk.New(1)
	// The machine has no such directory, so the page says nothing of its disk.
	const dir = "/simulated"
	process := device.Boot()
	must(t, process.MkdirAll(dir))
	return newFixture(t, store.Options{Disk: process.Disk(), SegmentSize: 64 << 10}, func(f *fixture) { f.config.Dir = dir }), device
}

func unreadLog(options store.Options, series string) fault {
	return func(t *testing.T) (*fixture, func()) {
		options.SegmentSize, options.RetentionAge = 64<<10, time.Millisecond
		f := roomy(t, options)
		f.do(commit("g", 0))
		return f, func() {
			f.sendMany(50, strings.Repeat("x", 5000))
			f.shows(series + `{.*} [1-9]\d*`)
		}
	}
}

func undecided(t *testing.T) *fixture {
	return roomy(t, store.Options{}, func(f *fixture) {
		f.config.Transactions.Timeout, f.config.Transactions.Interval, f.config.Transactions.MaxChecks = 0, 20*time.Millisecond, 1
	})
}

var faults = map[string]fault{
	"UringmqDown": func(t *testing.T) (*fixture, func()) {
		f := roomy(t, store.Options{})
		return f, func() {
			f.Close()
			must(t, f.stop())
		}
	},
	"UringmqStoreFailed": func(t *testing.T) (*fixture, func()) {
		f, device := onDevice(t)
		return f, func() {
			onBatch(device, func() error { return syscall.EIO })
			f.rejects(queue.SendRequest(nil, []byte("b")), wire.Unavailable, "input/output error")
		}
	},
	"UringmqSlowSyncs": func(t *testing.T) (*fixture, func()) {
		f, device := onDevice(t)
		return f, func() {
			onBatch(device, func() error { time.Sleep(600 * time.Millisecond); return nil })
			f.send("", "b")
			device.SetFaults(simdisk.Faults{})
		}
	},
	"UringmqLogDamaged": func(t *testing.T) (*fixture, func()) {
		f := roomy(t, store.Options{})
		at, _ := strconv.ParseInt(handleOf(f.send("", "doomed")), 10, 64)
		f.restart()
		return f, func() {
			file, err := os.OpenFile(filepath.Join(f.config.Dir, "commitlog", fmt.Sprintf("%020d", 0)), os.O_WRONLY, 0)
			must(t, err)
			_, err = file.WriteAt([]byte("rot"), at+88)
			must(t, err)
			must(t, file.Close())
			f.restart()
			f.holds(queue, "")
		}
	},
	"UringmqDiskNearlyFull": func(t *testing.T) (*fixture, func()) {
		f := roomy(t, store.Options{SegmentSize: 1 << 20})
		return f, func() { must(t, os.WriteFile(filepath.Join(f.config.Dir, "ballast"), make([]byte, 118<<20), 0o600)) }
	},
	"UringmqUnreadMessagesDeleted": unreadLog(store.Options{StrictRetention: true}, "uringmq_expired_unread_messages_total"),
	"UringmqRetentionHeldBack":     unreadLog(store.Options{}, "uringmq_retention_held_messages"),
	"UringmqSubscriptionConflict": func(t *testing.T) (*fixture, func()) {
		f := roomy(t, store.Options{})
		f.do(pushing("a", "CLUSTERING", "LAST_OFFSET", "A"))
		return f, func() { f.on(f.at.Broker).do(pushing("b", "CLUSTERING", "LAST_OFFSET", "B")) }
	},
	"UringmqTransactionsGivenUp": func(t *testing.T) (*fixture, func()) {
		f := undecided(t)
		return f, func() {
			p := f.producer("c", "p")
			half := p.sendWith(queue, "b", "TRAN_MSG=true PGROUP=p")
			<-p.Notices
			p.do(verdict(half, 0))
			f.shows(`uringmq_transactions_awaiting_redrive{.*} 1`)
		}
	},
	"UringmqTransactionsUnreachable": func(t *testing.T) (*fixture, func()) {
		f := undecided(t)
		return f, func() {
			p := f.on(f.at.Broker)
			p.sendWith(queue, "b", "TRAN_MSG=true PGROUP=p")
			p.Close()
			f.shows(`uringmq_transactions_unreachable{.*} 1`)
		}
	},
	"UringmqDeadLetters": func(t *testing.T) (*fixture, func()) {
		f := roomy(t, store.Options{})
		sent := f.send("", "b")
		f.pull(with(queue.PullRequest(0, 1, "*", 0), "consumerGroup", "g"))
		return f, func() {
			f.do(request(wire.SendMessageBack, "", "group", "g", "offset", handleOf(sent), "delayLevel", "-1"))
			f.shows(`uringmq_dead_letters{.*} 1`)
		}
	},
	"UringmqBacklogWithoutMember": func(t *testing.T) (*fixture, func()) {
		f := roomy(t, store.Options{})
		member := f.on(f.at.Broker)
		member.do(pushing("a", "CLUSTERING", "LAST_OFFSET", "*"))
		f.do(commit("g", 0))
		f.send("", "b")
		return f, func() {
			member.Close()
			f.shows(`uringmq_group_online{.*} 0`)
		}
	},
	"UringmqReloadFailed": func(t *testing.T) (*fixture, func()) {
		f := roomy(t, store.Options{}, func(f *fixture) {
			f.config.Reread = func(context.Context) (*node.Revision, error) { return nil, errors.New("the file is empty") }
		})
		return f, func() {
			must(t, syscall.Kill(os.Getpid(), syscall.SIGHUP)) // No test runs beside this one, whose nodes would get it too.
			f.shows(`uringmq_reload_failed{.*} 1`)
		}
	},
	"UringmqClockJumped": func(t *testing.T) (*fixture, func()) {
		host := clocktest.New()
		f := roomy(t, store.Options{Clock: host})
		return f, func() {
			host.Skew(-time.Hour)
			f.shows(`uringmq_clock_skew_seconds{.*} -3600`)
		}
	},
	"UringmqRefusing": func(t *testing.T) (*fixture, func()) {
		f := roomy(t, store.Options{})
		return f, func() {
			for range 10 {
				f.rejects(queue.SendRequest(nil, nil), wire.IllegalMessage, "empty")
			}
		}
	},
	"UringmqReplicaMissing": func(t *testing.T) (*fixture, func()) {
		master := roomy(t, store.Options{})
		master.become(node.SyncMaster, nil)
		newSlave(master, store.Options{})
		second := newSlave(master, store.Options{})
		master.shows(`uringmq_replicas_connected{.*} 2`, `uringmq_replica_in_sync{.*} 1\nuringmq_replica_in_sync{.*} 1`)
		return master, func() {
			second.Close()
			must(t, second.stop())
			harness.Eventually(t, "the slave is dropped", func() bool { return master.log.has("has left the in-sync set") })
		}
	},
	"UringmqConsumerBehind": func(t *testing.T) (*fixture, func()) {
		host := clocktest.New()
		host.Skew(-20 * time.Minute)
		f := roomy(t, store.Options{Clock: host})
		f.do(commit("g", 0))
		return f, func() {
			f.send("", "b")
			host.Pass(20 * time.Minute)
		}
	},
}

// scrape returns a node's series as Prometheus would store them.
func (f *fixture) scrape() map[string]float64 {
	const target = `job="uringmq",instance="a"`
	series := map[string]float64{"up{" + target + "}": 0}
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + f.at.HTTP.String() + "/metrics")
	if err != nil {
		return series
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	must(f.t, err)
	series["up{"+target+"}"] = 1
	for _, match := range regexp.MustCompile(`(?m)^((?:uring|rocket)mq_\w+)\{(.*)\} (\S+)$`).FindAllStringSubmatch(string(page), -1) {
		series[match[1]+"{"+target+","+match[2]+"}"], err = strconv.ParseFloat(match[3], 64)
		must(f.t, err)
	}
	return series
}

// timeline has half an hour of the healthy page, and then half an hour of the other.
// Counters go on rising each minute as they did between the two.
func timeline(healthy, struck map[string]float64) (lines []map[string]string) {
	all := maps.Clone(healthy)
	maps.Copy(all, struck)
	isCounter := regexp.MustCompile(`^\w+_(total|bucket|count|sum)\{`)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		before, after := "_x31", "stale"
		if value, ok := healthy[name]; ok {
			before = fmt.Sprintf("%f+0x30", value)
		}
		if value, ok := struck[name]; ok && isCounter.MatchString(name) {
			after = fmt.Sprintf("%f+%fx30", value, max(value-healthy[name], 0))
		} else if ok {
			after = fmt.Sprintf("%f+0x30", value)
		}
		lines = append(lines, map[string]string{"series": name, "values": before + " " + after})
	}
	return lines
}

func TestSystemEachAlertFiresOnARealNodesSeries(t *testing.T) {
	text, err := os.ReadFile(alertsFile)
	must(t, err)
	var file struct {
		Groups []struct{ Rules []struct{ Alert string } }
	}
	must(t, yaml.Unmarshal(text, &file))
	rules, err := filepath.Abs(alertsFile)
	must(t, err)
	if len(file.Groups) != 1 || len(file.Groups[0].Rules) != len(faults) {
		t.Fatalf("there are %d faults for the alerts %v", len(faults), file.Groups)
	}
	for _, rule := range file.Groups[0].Rules {
		t.Run(rule.Alert, func(t *testing.T) {
			f, strike := faults[rule.Alert](t)
			healthy := f.scrape()
			strike()
			input, err := json.Marshal(timeline(healthy, f.scrape()))
			must(t, err)
			test := fmt.Sprintf(`
rule_files: [%q]
tests:
  - interval: 1m
    input_series: %s
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}
      - {expr: 'group(ALERTS{alertname=%q,alertstate="firing"})', eval_time: 60m, exp_samples: [{labels: '{}', value: 1}]}
`, rules, input, rule.Alert)
			if output, err := exec.Command("promtool", "test", "rules", harness.WriteFile(t, test)).CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, output)
			}
		})
	}
}
