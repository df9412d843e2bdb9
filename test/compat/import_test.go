//go:build system && !race

package compat

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
	"github.com/uringmq/uringmq/test/stock"
)

const (
	broker4 = "4.9.7"
	// pendingFor is longer than Apache's broker takes to stop, so that a delayed message is still pending in its store.
	pendingFor = 25 * time.Second
)

var (
	orders    = []client.Queue{{Topic: "orders", ID: 0}, {Topic: "orders", ID: 1}, {Topic: "orders", ID: 2}}
	expired   = client.Queue{Topic: "expired"}
	scheduled = client.Queue{Topic: "scheduled"}
	decided   = client.Queue{Topic: "decided"}
)

// A rawClient sends Remoting requests to either broker, without a client library.
type rawClient struct {
	*testing.T
	*client.Conn
}

func dialRaw(t *testing.T, s *deployment) rawClient {
	conn, err := client.Dial(t.Context(), s.broker)
	must(t, err)
	t.Cleanup(conn.Close)
	return rawClient{t, conn}
}

func (c rawClient) do(code int, body string, fields client.Fields) *wire.Command {
	c.Helper()
	response, err := c.Do(c.Context(), client.Request{Header: wire.Header{Code: code}, Fields: fields, Body: []byte(body)})
	must(c, err)
	return response
}

// send takes properties as in "a=b c=d". The body's first word is also the message's unique key.
func (c rawClient) send(q client.Queue, body, properties string) client.Sent {
	c.Helper()
	key, _, _ := strings.Cut(body, " ")
	properties = strings.NewReplacer("=", "\x01", " ", "\x02").Replace(strings.TrimSpace("UNIQ_KEY="+key+" "+properties) + " ")
	request := q.SendRequest(record.Properties(properties), []byte(body))
	if strings.Contains(properties, "TRAN_MSG") {
		request.Fields["f"] = strconv.Itoa(record.FlagPrepared)
	}
	response, err := c.Do(c.Context(), request)
	must(c, err)
	args := wire.Args{Command: response}
	return client.Sent{Offset: args.Int("queueOffset", 64), ID: args.Text("msgId")}
}

func (c rawClient) decide(logOffset, queueOffset int64, key string, outcome int) {
	c.do(wire.EndTransaction, "", client.Fields{
		"producerGroup": "p", "commitLogOffset": fmt.Sprint(logOffset), "tranStateTableOffset": fmt.Sprint(queueOffset),
		"commitOrRollback": fmt.Sprint(outcome), "fromTransactionCheck": "false", "msgId": key, "topic": decided.Topic,
	})
}

func logOffsetOf(sent client.Sent) int64 {
	offset, _ := strconv.ParseInt(sent.ID[16:], 16, 64) // the broker wrote valid hex
	return offset
}

func (c rawClient) records(q client.Queue) (all []record.Record, oldest, end int64) {
	for from := int64(0); ; {
		pulled, err := c.Pull(c.Context(), q.PullRequest(from, 32, "*", 0))
		must(c, err)
		all, from = append(all, pulled.Records...), pulled.Next
		if from >= pulled.Max {
			return all, pulled.Min, pulled.Max
		}
	}
}

// describe lists everything about the queues that an import must preserve.
func (c rawClient) describe(queues ...client.Queue) (lines []string) {
	for _, q := range queues {
		records, oldest, end := c.records(q)
		lines = append(lines, fmt.Sprint(q, oldest, end))
		for _, r := range records {
			d := r.Message()
			lines = append(lines, fmt.Sprintf("%d %d %d %v %d %d %q %q", r.QueueOffset(), r.StoreTime(), d.BornTime, d.BornHost, d.Flag, d.SysFlag, d.Properties, d.Body))
		}
	}
	return lines
}

// await waits until the queue's bodies, joined by spaces, equal want, and returns its records.
func (c rawClient) await(q client.Queue, want string) (records []record.Record) {
	c.Helper()
	harness.Eventually(c, q.Topic+" holds "+want, func() bool {
		var got []string
		records, _, _ = c.records(q)
		for _, r := range records {
			got = append(got, string(r.Body()))
		}
		if !strings.HasPrefix(want, strings.Join(got, " ")) {
			c.Fatalf("%s holds %q, want %q", q.Topic, got, want)
		}
		return strings.Join(got, " ") == want
	})
	return records
}

func TestSystemImport(t *testing.T) {
	for _, version := range []string{broker4, java5} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			libraries, source, target := stock.Jars(t, "rocketmq-broker", version), t.TempDir(), t.TempDir()
			harness.Isolate(t) // a 4.9 broker listens on every address
			want, dueAt := makeApacheStore(t, libraries, source, version == java5)
			before := harness.Files(t, source)
			if _, err := child.Start(t.Context(), child.Command(executable, source)); err == nil || !strings.Contains(err.Error(), "uringmq import --from") {
				t.Errorf("serve on RocketMQ's store gave %v", err)
			}
			output, err := exec.Command(executable, "import", "--from", source, "--dir", target, "--segment-size", "1MiB").CombinedOutput()
			t.Logf("%s", output)
			if err != nil || !maps.Equal(before, harness.Files(t, source)) {
				t.Fatalf("the import failed (%v), or changed its source", err)
			}
			for _, count := range []string{" 1 pending delays", " 2 undecided transactions"} {
				if !bytes.Contains(output, []byte(count)) {
					t.Errorf("the counts lack %q", count)
				}
			}
			harness.MustRun(t, exec.Command(executable, "verify", "--dir", target))
			harness.MustRun(t, exec.Command(executable, "rebuild", "--dir", target))
			checkImported(dialRaw(t, startUringmq(t, target, "--transaction-check-max", "100")), want, dueAt, version == java5)
		})
	}
}

// makeApacheStore has Apache's broker write a store. It returns the description of the orders queues, and the earliest due time of a pending message.
func makeApacheStore(t *testing.T, libraries, dir string, hasTimers bool) (want []string, dueAt int64) {
	s := &deployment{namesrv: "127.0.0.1:9876", broker: "127.0.0.1:10911"}
	namesrv, err := child.Start(t.Context(), exec.Command(executable, "namesrv"))
	must(t, err)
	defer namesrv.Kill()
	broker := startApacheBroker(t, s, libraries, "storePathRootDir="+dir, "mappedFileSizeCommitLog=1048576", "mappedFileSizeConsumeQueue=2000",
		"mappedFileSizeTimerLog=1048576", "messageDelayLevel=1s "+pendingFor.String(), "transactionCheckMax=100",
		"cleanResourceInterval=500", "deleteWhen=00;01;02;03;04;05;06;07;08;09;10;11;12;13;14;15;16;17;18;19;20;21;22;23")
	c, began := dialRaw(t, s), time.Now()
	for topic, queues := range map[string]int{"orders": len(orders), expired.Topic: 1, scheduled.Topic: 1, decided.Topic: 1} {
		must(t, c.CreateTopic(t.Context(), topic, queues))
	}
	c.do(wire.PutGroup, `{"groupName":"g","retryMaxTimes":5}`, nil)
	c.send(expired, "gone", "")
	oldest := map[client.Queue]int64{} // once the first two segments are gone
	for i := range 1200 {
		q := orders[i%2]
		sent := c.send(q, fmt.Sprint("order", i, " ", strings.Repeat("订单", 100+i%900)), fmt.Sprint("TAGS=tag", i%3, " KEYS=key", i))
		if logOffsetOf(sent) < 2<<20 {
			oldest[q] = sent.Offset + 1
		}
	}
	time.Sleep(time.Until(began.Add(time.Minute))) // the broker expires nothing in its first minute
	for _, name := range []string{"00000000000000000000", "00000000000001048576"} {
		must(t, os.Chtimes(filepath.Join(dir, "commitlog", name), time.Time{}, time.Unix(1, 0)))
	}
	for q, offset := range oldest {
		// The broker tries once to delete a queue's expired file, and gives up if a pull holds it. So nothing pulls here.
		harness.Eventually(t, fmt.Sprint(q, " begins at ", offset), func() bool {
			response := c.do(wire.GetMinOffset, "", client.Fields{"topic": q.Topic, "queueId": fmt.Sprint(q.ID)})
			return string(response.Field("offset")) == fmt.Sprint(offset)
		})
	}
	c.do(wire.UpdateConsumerOffset, "", client.Fields{"consumerGroup": "g", "topic": "orders", "queueId": "1", "commitOffset": "555"})
	for _, outcome := range []int{record.FlagRolledBack, record.FlagCommitted} {
		key := fmt.Sprint("outcome", outcome)
		half := c.send(decided, key, "TRAN_MSG=true PGROUP=p")
		c.decide(logOffsetOf(half), half.Offset, key, outcome)
	}
	c.send(decided, "kept", "TRAN_MSG=true PGROUP=p")
	c.send(decided, "dropped", "TRAN_MSG=true PGROUP=p")
	c.send(scheduled, "delivered", "DELAY=1")
	c.await(scheduled, "delivered")
	time.Sleep(transactionTimeout + transactionCheckInterval) // its checks copy the undecided half messages
	dueAt = time.Now().Add(pendingFor).UnixMilli()
	c.send(scheduled, "delay", "DELAY=2")
	if hasTimers {
		c.send(scheduled, "timer", fmt.Sprint("TIMER_DELIVER_MS=", dueAt+2000))
	}
	want = c.describe(orders...)
	must(t, broker.Process.Signal(syscall.SIGTERM))
	_ = broker.Wait() // only reports the signal
	return want, dueAt
}

func checkImported(c rawClient, want []string, dueAt int64, hasTimers bool) {
	got := c.describe(orders...)
	if _, oldest, _ := c.records(orders[0]); oldest == 0 || len(got) != len(want) {
		c.Errorf("the queues have %d lines, not %d, and the first begins at %d", len(got), len(want), oldest)
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			c.Fatalf("got  %.300s\nwant %.300s", got[i], want[i])
		}
	}
	for _, key := range []string{"key1100", "order1100"} {
		if found := c.do(wire.QueryMessage, "", client.Fields{"topic": "orders", "key": key}); !bytes.Contains(found.Body, []byte("order1100 ")) {
			c.Errorf("the key %s finds another message", key)
		}
	}
	offset := c.do(wire.QueryConsumerOffset, "", client.Fields{"consumerGroup": "g", "topic": "orders", "queueId": "1"}).Field("offset")
	if group := c.do(wire.GetGroup, "", client.Fields{"group": "g"}).Body; string(offset) != "555" || !bytes.Contains(group, []byte(`"retryMaxTimes":5`)) {
		c.Errorf("the group is at %s, with %s", offset, group)
	}
	if records, oldest, _ := c.records(expired); len(records) > 0 || oldest != 1 {
		c.Errorf("the queue that had expired has %d messages, from %d", len(records), oldest)
	}
	if c.send(orders[0], "next", "").Offset != 600 || c.send(expired, "next", "").Offset != 1 {
		c.Error("the queues do not go on where they were")
	}

	c.do(wire.Heartbeat, `{"clientID":"c","producerDataSet":[{"groupName":"p"}]}`, nil)
	outcomes := map[string]int{"kept": record.FlagCommitted, "dropped": record.FlagRolledBack}
	for open := maps.Clone(outcomes); len(open) > 0; {
		half, _, err := record.Parse((<-c.Notices).Body)
		must(c, err)
		key := string(half.Body())
		if outcomes[key] == 0 {
			c.Fatalf("the settled transaction %s was checked", key)
		}
		if open[key] != 0 { // A second check may have been sent before the answer to the first.
			c.decide(half.LogOffset(), 0, key, open[key])
			delete(open, key)
		}
	}
	c.await(decided, fmt.Sprint("outcome", record.FlagCommitted, " kept"))

	pending := "delivered delay"
	if hasTimers {
		pending += " timer"
	}
	if delay := c.await(scheduled, pending)[1]; delay.StoreTime() < dueAt {
		c.Errorf("the delay came %d ms early", dueAt-delay.StoreTime())
	}
}
