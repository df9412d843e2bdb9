//go:build system && !race

package compat

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
)

const maxConnections = 64

// An operator runs a broker on a file system of its own, and injects the faults that scenarios ask for.
type operator struct {
	t                   *testing.T
	deployment          *deployment
	volume, dir, backup string
	process             *child.Process
	idle                []net.Conn
}

func newOperator(t *testing.T) *operator {
	image, first := filepath.Join(t.TempDir(), "image"), harness.ReservePorts(t, 3)
	o := &operator{t: t, volume: t.TempDir(), deployment: &deployment{namesrv: loopback(first + 1), broker: loopback(first + 2)}}
	must(t, errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, 256<<20)))
	harness.MustRun(t, exec.Command("mkfs.ext4", "-q", image))
	harness.MustRun(t, exec.Command("mount", "-o", "loop", image, o.volume))
	t.Cleanup(func() {
		harness.Eventually(t, "the image is unmounted", func() bool { return !errors.Is(unix.Unmount(o.volume, 0), unix.EBUSY) })
	})
	o.dir = filepath.Join(o.volume, "store")
	must(t, o.start())
	t.Cleanup(func() {
		_ = o.do("thaw") // fails unless a scenario left it frozen
		o.process.Kill()
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := o.do(r.URL.Path[1:]); err != nil {
			t.Error(err)
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(server.Close)
	o.deployment.operator = server.URL
	return o
}

// start starts the broker, after killing the one that runs.
func (o *operator) start(flags ...string) error {
	if o.process != nil {
		o.process.Kill()
	}
	flags = append(flags, "--segment-size", "16MiB", "--listen", o.deployment.broker, "--namesrv-listen", o.deployment.namesrv, "--max-connections", fmt.Sprint(maxConnections))
	process, err := child.Start(o.t.Context(), child.Command(executable, o.dir, flags...))
	if err == nil {
		o.process = process
	}
	return err
}

func (o *operator) do(action string) error {
	switch action {
	case "freeze":
		return exec.Command("fsfreeze", "--freeze", o.volume).Run()
	case "thaw":
		return exec.Command("fsfreeze", "--unfreeze", o.volume).Run()
	case "kill":
		return o.start()
	case "sync-master":
		return o.start("--role", "sync-master", "--replica-listen", "127.0.0.1:0")
	case "backup":
		o.backup = o.dir + "+"
		return exec.Command(executable, "backup", "--dir", o.dir, "--to", o.backup).Run()
	case "restore":
		o.dir = o.backup
		return o.start()
	case "use-all-connections":
		for range maxConnections {
			conn, err := net.Dial("tcp", o.deployment.broker)
			if err != nil {
				return err
			}
			o.idle = append(o.idle, conn)
		}
		// The last connection is over the limit. The broker closes it once it has accepted all the others.
		_, _ = o.idle[maxConnections-1].Read(make([]byte, 1))
		return nil
	case "free-connections":
		for _, conn := range o.idle {
			_ = conn.Close()
		}
		o.idle = nil
		return nil
	}
	return fmt.Errorf("no action is called %q", action)
}

// TestSystemDisturbances gives each client a broker of its own. Apache's would fail most of these.
func TestSystemDisturbances(t *testing.T) {
	java := func(version string) func(*operator) []scenario {
		return func(o *operator) []scenario {
			return slices.DeleteFunc(o.deployment.javaScenarios(o.t, version, "java", "disturbed"), func(s scenario) bool { return !strings.HasPrefix(s.name, "Disturbances.") })
		}
	}
	goClient := func(name string, run func(*app, *operator)) func(*operator) []scenario {
		return func(o *operator) []scenario {
			return []scenario{o.deployment.goScenario(name, func(a *app) { run(a, o) })}
		}
	}
	var all sync.WaitGroup
	for name, list := range map[string]func(*operator) []scenario{
		"java4": java(java4), "java5": java(java5),
		// The Go client's pauses cannot be shortened, so these wait side by side.
		"go1": goClient("unsafeSendsFail", goUnsafeSendsFail),
		"go2": goClient("topicMadeAgain", goTopicMadeAgain),
		"go3": goClient("restoredStore", goRestoredStore),
		"go4": goClient("ownFilters", goOwnFilters),
		"go5": goClient("startsAtItsTime", goStartsAtItsTime),
		"go6": goClient("lockAndReset", goLockAndResetOutlastAKill),
	} {
		ready := make(chan struct{}) // brokers start one at a time, or two could pick the same free ports
		all.Go(func() {
			started := sync.OnceFunc(func() { close(ready) })
			defer started()
			t.Run(name, func(t *testing.T) {
				o := newOperator(t)
				started()
				for _, next := range list(o) {
					t.Run(next.name, next.run)
				}
			})
		})
		<-ready
	}
	all.Wait()
}

func goUnsafeSendsFail(a *app, o *operator) {
	p := a.producer()
	a.send(p, a.message("before"))
	isRejected := func() bool {
		result, err := p.SendSync(a.Context(), a.message("unsafe"))
		if err == nil {
			a.Fatalf("a send that is not safe got %v", result)
		}
		return strings.Contains(err.Error(), "not acknowledged") || strings.Contains(err.Error(), "not stored")
	}
	must(a, o.do("freeze"))
	a.equal("refused on a frozen disk", isRejected(), true)
	must(a, errors.Join(o.do("thaw"), o.do("sync-master")))
	harness.Eventually(a, "a master without its slave refuses", isRejected)
}

// sendDirectly sends on a new connection, since the client may not have reconnected to a restarted broker yet.
func (a *app) sendDirectly(prefix string, count int) (bodies []string) {
	conn, err := client.DialAs(a.Context(), nil, a.deployment.broker)
	must(a, err)
	defer conn.Close()
	for i := range count {
		bodies = append(bodies, fmt.Sprint(prefix, i))
		_, err := conn.Send(a.Context(), client.Queue{Topic: a.topic}, nil, []byte(bodies[i]))
		must(a, err)
	}
	return bodies
}

func (in *inbox) expectAtLeast(want []string) {
	ctx, cancel := context.WithTimeout(in.app.Context(), 2*time.Minute)
	defer cancel()
	for len(want) > 0 && ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
		got := bodies(in.received())
		want = slices.DeleteFunc(want, func(body string) bool { return slices.Contains(got, body) })
	}
	in.app.equal("never delivered", want, "[]")
}

func goTopicMadeAgain(a *app, _ *operator) {
	old := a.sendDirectly("old", 20)
	in := a.inbox(a.topic, everything, succeed)
	in.expect(old...)
	_, err := a.conn.Do(a.Context(), client.Queue{Topic: a.topic}.Request(wire.DeleteTopic))
	must(a, err)
	a.createTopic(a.topic)
	in.expectAtLeast(a.sendDirectly("new", 25))
}

func goRestoredStore(a *app, o *operator) {
	in := a.inbox(a.topic, everything, succeed)
	in.expectAtLeast(a.sendDirectly("kept", 2))
	must(a, o.do("backup"))
	in.expectAtLeast(a.sendDirectly("lost", 5))
	must(a, o.do("restore"))
	in.expectAtLeast(a.sendDirectly("new", 9))
}

func goOwnFilters(a *app, _ *operator) {
	must(a, a.conn.CreateTopic(a.Context(), a.topic, 2))
	members := map[string]*inbox{}
	for _, tag := range []string{"A", "B"} {
		members[tag] = a.inbox(a.topic, consumer.MessageSelector{Type: consumer.TAG, Expression: tag}, succeed)
	}
	p := a.producer()
	// Each queue gets both tags, for as long as the members may take to divide the queues.
	const rounds = 60
	for round := range rounds {
		for _, tag := range []string{"A", "A", "B", "B"} {
			a.send(p, a.message(fmt.Sprint(tag, round)).WithTag(tag))
		}
		time.Sleep(50 * time.Millisecond)
	}
	for tag, in := range members {
		in.expectAtLeast([]string{fmt.Sprint(tag, rounds-1)})
	}
}

func goStartsAtItsTime(a *app, _ *operator) {
	a.sendDirectly("before", 1)
	time.Sleep(2100 * time.Millisecond) // the client's start time is in whole seconds
	from := time.Now().UTC().Format("20060102150405")
	sent := a.sendDirectly("after", 1)
	in := a.inbox(a.topic, everything, succeed, consumer.WithConsumeFromWhere(consumer.ConsumeFromTimestamp), consumer.WithConsumeTimestamp(from))
	in.expectAtLeast(slices.Clone(sent))
	in.expect(sent...)
}

func goLockAndResetOutlastAKill(a *app, o *operator) {
	sent := a.sendDirectly("m", 2)
	var blocked atomic.Bool
	resume := make(chan struct{})
	in := a.inbox(a.topic, everything, func(*primitive.MessageExt) consumer.ConsumeResult {
		if !blocked.Swap(true) {
			<-resume
		}
		return consumer.ConsumeSuccess
	}, consumer.WithConsumerOrder(true))
	release := sync.OnceFunc(func() { close(resume) })
	defer release()
	in.expect(sent[0])
	must(a, o.do("kill"))
	conn, err := client.DialAs(a.Context(), nil, a.deployment.broker)
	must(a, err)
	defer conn.Close()
	lock := client.Request{Header: wire.Header{Code: wire.LockQueues}, Body: fmt.Appendf(nil,
		`{"consumerGroup":%q,"clientId":"rival","mqSet":[{"brokerName":"broker-a","queueId":0,"topic":%q}]}`, a.group, a.topic)}
	response, err := conn.Do(a.Context(), lock)
	must(a, err)
	a.equal("the rival's locks", string(response.Body), `{"lockOKMQSet":[]}`)

	release()
	in.expect(sent...)
	_, err = conn.Do(a.Context(), client.Request{Header: wire.Header{Code: wire.ResetOffset},
		Fields: client.Fields{"topic": a.topic, "group": a.group, "timestamp": "0", "isForce": "true"}})
	must(a, errors.Join(err, o.do("kill")))
	in.expect(append(sent, sent...)...)
}
