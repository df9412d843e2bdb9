package remoting_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/cluster/namesrv"
	"github.com/uringmq/uringmq/internal/cluster/namesrv/registrar"
	"github.com/uringmq/uringmq/internal/frontend/http/metrics"
	"github.com/uringmq/uringmq/internal/frontend/remoting"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

// A rig is a broker with a name server, and a slave's tables on the same store. The work uses topic t and group g.
// Beside them it has size topics, each with a group that has a member, an offset, a lock and statistics, and with an
// undecided transaction, and a group "large" of size/10 members.
type rig struct {
	tb            testing.TB
	store         *store.Store
	master, slave *broker.Broker
	routes        *registrar.Registrar
	metrics       http.Handler
	conn, names   *client.Conn
	// handle is the log offset of a message in t, and n counts the calls.
	handle string
	n      int
}

func request(code int, body string, pairs ...string) client.Request {
	fields := client.Fields{}
	for pair := range slices.Chunk(pairs, 2) {
		fields[pair[0]] = pair[1]
	}
	return client.Request{Header: wire.Header{Code: code}, Fields: fields, Body: []byte(body)}
}

func heartbeat(clientID, group, topic string) client.Request {
	return request(wire.Heartbeat, fmt.Sprintf(`{"clientID":%q,"producerDataSet":[{"groupName":"p-%s"}],`+
		`"consumerDataSet":[{"groupName":%[2]q,"subscriptionDataSet":[{"topic":%q,"subString":%[1]q}]}]}`, clientID, group, topic))
}

func locking(code int, group, topic string) client.Request {
	return request(code, fmt.Sprintf(`{"consumerGroup":%q,"clientId":"c","mqSet":[{"topic":%q,"queueId":0}]}`, group, topic))
}

func pulling(group, topic string) client.Request {
	r := client.Queue{Topic: topic}.PullRequest(0, 1, "*", 0)
	r.Fields["consumerGroup"] = group
	return r
}

func committing(group, topic string, offset int) client.Request {
	return request(wire.UpdateConsumerOffset, "", "consumerGroup", group, "topic", topic, "queueId", "0", "commitOffset", strconv.Itoa(offset))
}

func (r *rig) do(request client.Request, allowed ...int) *wire.Command {
	r.tb.Helper()
	response, err := r.conn.Do(r.tb.Context(), request, allowed...)
	must(r.tb, err)
	return response
}

// send returns the message's log offset.
func (r *rig) send(topic, properties string) string {
	text := strings.NewReplacer("=", "\x01", " ", "\x02").Replace(properties)
	id := r.do(client.Queue{Topic: topic}.SendRequest(record.Properties(text), []byte("body"))).Field("msgId")
	offset, err := strconv.ParseInt(string(id[len(id)-16:]), 16, 64)
	must(r.tb, err)
	return strconv.FormatInt(offset, 10)
}

func newRig(tb testing.TB, size int, changes ...func(*broker.Config)) *rig {
	logger, r := slog.New(slog.DiscardHandler), &rig{tb: tb}
	var err error
	r.store, err = store.Open("/", store.Options{Disk: simdisk.New(1).Boot().Disk(), SegmentSize: 4 << 20})
	must(tb, err)
	tb.Cleanup(func() { must(tb, r.store.Close()) })
	serve := func(run func(context.Context, *net.TCPListener)) string {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		must(tb, err)
		ctx, stop := context.WithCancel(context.Background())
		var serving sync.WaitGroup
		serving.Go(func() { run(ctx, listener) })
		tb.Cleanup(func() {
			stop()
			serving.Wait()
			must(tb, listener.Close())
		})
		return listener.Addr().String()
	}
	dial := func(address string) *client.Conn {
		conn, err := client.Dial(tb.Context(), address)
		must(tb, err)
		tb.Cleanup(conn.Close)
		return conn
	}
	options := server.Options{Logger: logger}
	names := serve(func(ctx context.Context, l *net.TCPListener) { server.Serve(ctx, l, options, namesrv.New(logger).Open) })
	r.routes = registrar.New(registrar.Config{Cluster: "c", Broker: "b", Address: "127.0.0.1:1", Namesrvs: []string{names}, Builtin: namesrv.New(logger), Logger: logger})
	tb.Cleanup(r.routes.Close)
	directory := registrar.NewDirectory(registrar.Config{Namesrvs: []string{names}, Logger: logger})
	tb.Cleanup(directory.Close)

	config := broker.Config{Cluster: "c", Name: "b", Features: broker.DefaultFeatures(), Logger: logger, Meters: new(stats.Meters), Routes: r.routes}
	config.MaxParkedPulls, config.DedupWindow, config.Transactions.Timeout = 1, time.Hour, time.Hour
	for _, change := range changes {
		change(&config)
	}
	r.master, err = broker.New(tb.Context(), r.store, config)
	must(tb, err)
	address := serve(func(ctx context.Context, l *net.TCPListener) {
		front := remoting.Config{Server: options, Requests: remoting.NewRequests(), Route: directory.Route}
		_ = r.master.Run(ctx, func(ctx context.Context) { remoting.Serve(ctx, r.master, front, l) })
	})
	r.names = dial(names)
	r.metrics = metrics.New(metrics.Config{Meters: config.Meters, State: func() metrics.State { return metrics.State{Store: r.store, Broker: r.master} }}).Handler()

	r.conn = dial(address)
	r.do(request(wire.PutGroup, `{"groupName":"large","notifyConsumerIdsChangedEnable":false}`))
	for i := range size {
		topic, group := fmt.Sprint("t", i), fmt.Sprint("g", i)
		if i%10 == 0 {
			r.conn = dial(address)
			r.do(heartbeat(fmt.Sprint("c", i), "large", topic))
			r.send("t", fmt.Sprint("UNIQ_KEY=shared i=", i))
		}
		r.send(topic, "TRAN_MSG=true PGROUP=p")
		r.send(topic, "")
		r.do(heartbeat(fmt.Sprint("c", i/10*10), group, topic))
		r.do(pulling(group, topic))
		r.do(committing(group, topic, 0))
		r.do(locking(wire.LockQueues, group, topic))
	}
	r.conn = dial(address)
	r.handle = r.send("t", "KEYS=k")
	r.do(heartbeat("c", "g", "t"))
	r.do(committing("g", "t", 0))
	r.routes.SetRole(registrar.Role{})
	r.routes.Settle()

	slaveRoutes := registrar.New(registrar.Config{Logger: logger})
	tb.Cleanup(slaveRoutes.Close)
	config.SlaveOffsets, config.Routes = offsets.OpenSlave(r.store, logger), slaveRoutes
	r.slave, err = broker.New(tb.Context(), r.store, config)
	must(tb, err)
	return r
}

// A job is a request or a background task.
type job struct {
	name string
	// codes are the requests that it stands for.
	codes []int
	run   func(r *rig)
	// listsAll is set if its answer has all the state.
	listsAll bool
}

// ask is a request with the fields of every simple one. A refusal must be among allowed.
func ask(name string, code int, body string, allowed ...int) job {
	return job{name: name, codes: []int{code}, run: func(r *rig) {
		r.do(request(code, body, "topic", "t", "queueId", "0", "consumerGroup", "g", "group", "g", "producerGroup", "p-g", "timestamp", "0", "key", "k",
			"statsName", "TOPIC_PUT_NUMS", "statsKey", "t", "clientId", "absent", "msgId", fmt.Sprintf("%032X", 1)), allowed...)
	}}
}

func askNames(name string, code int) job {
	return job{name: name, run: func(r *rig) {
		_, err := r.names.Do(r.tb.Context(), request(code, "", "topic", "t", "namespace", "n", "key", "k", "clusterName", "c", "brokerName", "b"))
		must(r.tb, err)
	}}
}

func listing(j job) job {
	j.listsAll = true
	return j
}

var jobs = []job{
	{name: "send", run: func(r *rig) { r.send("t", "") }},
	{name: "send with a shared key", run: func(r *rig) { r.send("t", fmt.Sprint("UNIQ_KEY=shared n=", r.n)) }},
	{name: "pull", run: func(r *rig) { r.do(pulling("g", "t")) }},
	{name: "heartbeat", codes: []int{wire.Heartbeat}, run: func(r *rig) { r.do(heartbeat("c", "g", "t")) }},
	{name: "heartbeat in a large group", run: func(r *rig) { r.do(heartbeat("c", "large", "t")) }},
	{name: "join and leave", codes: []int{wire.UnregisterClient}, run: func(r *rig) {
		r.do(heartbeat("c", "h", "t"))
		r.do(request(wire.UnregisterClient, "", "consumerGroup", "h"))
	}},
	{name: "lock and unlock", codes: []int{wire.LockQueues, wire.UnlockQueues}, run: func(r *rig) {
		r.do(locking(wire.LockQueues, "g", "t"))
		r.do(locking(wire.UnlockQueues, "g", "t"))
	}},
	{name: "commit", codes: []int{wire.UpdateConsumerOffset}, run: func(r *rig) { r.do(committing("g", "t", r.n%2)) }},
	{name: "view a message", codes: []int{wire.ViewMessageByID}, run: func(r *rig) { r.do(request(wire.ViewMessageByID, "", "offset", r.handle)) }},
	{name: "send back", codes: []int{wire.SendMessageBack}, run: func(r *rig) {
		r.do(request(wire.SendMessageBack, "", "group", "g", "offset", r.handle, "delayLevel", "18"))
	}},
	{name: "transaction", codes: []int{wire.EndTransaction}, run: func(r *rig) {
		handle := r.send("t", "TRAN_MSG=true PGROUP=p")
		r.do(request(wire.EndTransaction, "", "producerGroup", "p", "commitLogOffset", handle, "commitOrRollback", strconv.Itoa(record.FlagCommitted)))
	}},
	{name: "pop and acknowledge", codes: []int{wire.PopMessage, wire.ChangeInvisibleTime, wire.AckMessage, wire.AckBatch}, run: func(r *rig) {
		r.send("popped", "")
		popped := r.do(request(wire.PopMessage, "", "consumerGroup", "p", "topic", "popped", "maxMsgNums", "1", "invisibleTime", "60000"))
		at, offset := popped.Field("popTime"), fmt.Sprint(record.Record(popped.Body).QueueOffset())
		for _, code := range []int{wire.ChangeInvisibleTime, wire.AckMessage} {
			r.do(request(code, "", "consumerGroup", "p", "topic", "popped", "queueId", "0", "offset", offset, "invisibleTime", "60000", "extraInfo", fmt.Sprintf("0 %s 1 0 0 b", at)))
		}
		r.do(request(wire.AckBatch, fmt.Sprintf(`{"acks":[{"c":"p","t":"popped","so":%s,"pt":%s,"b":"AQ=="}]}`, offset, at)))
	}},
	{name: "recall", codes: []int{wire.RecallMessage}, run: func(r *rig) {
		sent, err := r.conn.Do(r.tb.Context(), client.Queue{Topic: "t"}.SendRequest([]byte("DELAY\x0118"), []byte("b")))
		must(r.tb, err)
		r.do(request(wire.RecallMessage, "", "topic", "t", "recallHandle", string(sent.Field("recallHandle"))))
	}},
	{name: "make and delete a topic", codes: []int{wire.CreateTopic, wire.DeleteTopic}, run: func(r *rig) {
		must(r.tb, r.conn.CreateTopic(r.tb.Context(), "brief", 4))
		r.do(request(wire.DeleteTopic, "", "topic", "brief"))
	}},
	{name: "make and delete a group", codes: []int{wire.PutGroup, wire.DeleteGroup}, run: func(r *rig) {
		r.do(request(wire.PutGroup, `{"groupName":"brief"}`))
		r.do(request(wire.DeleteGroup, "", "groupName", "brief", "cleanOffset", "true"))
	}},
	ask("list members", wire.GetConsumerList, ""),
	ask("check a filter", wire.CheckClientConfig, `{"subscriptionData":{"subString":"a"}}`),
	ask("query an offset", wire.QueryConsumerOffset, ""),
	ask("min offset", wire.GetMinOffset, ""),
	ask("max offset", wire.GetMaxOffset, ""),
	ask("offset by time", wire.SearchOffsetByTime, ""),
	ask("earliest time", wire.GetEarliestStoreTime, ""),
	ask("query by key", wire.QueryMessage, ""),
	listing(ask("explain", wire.ExplainMessage, "")),
	ask("request mode", wire.SetRequestMode, `{"mode":"POP","topic":"t","consumerGroup":"g"}`),
	ask("assignment", wire.QueryAssignment, `{"topic":"t","consumerGroup":"g","clientId":"c","strategyName":"AVG"}`),
	ask("topic settings", wire.GetTopicConfig, ""),
	ask("system topics", wire.GetSystemTopics, ""),
	ask("topic stats", wire.GetTopicStats, ""),
	ask("groups of a topic", wire.GetTopicConsumers, ""),
	ask("group settings", wire.GetGroup, ""),
	ask("consume stats", wire.GetConsumeStats, ""),
	ask("reset", wire.ResetOffset, ""),
	ask("consumer connections", wire.GetConsumerConnections, ""),
	ask("producer connections", wire.GetProducerConnections, ""),
	ask("runtime info", wire.GetRuntimeInfo, ""),
	ask("broker stats", wire.GetBrokerStats, ""),
	ask("broker settings", wire.GetBrokerConfig, ""),
	ask("list timers", wire.ListTimers, ""),
	ask("list transactions", wire.ListTransactions, ""),
	ask("list of topics", wire.CreateTopics, `{"topicConfigList":[{"topicName":"listed","readQueueNums":1,"writeQueueNums":1,"perm":6}]}`),
	ask("list of groups", wire.PutGroups, `{"groupConfigList":[{"groupName":"listed"}]}`),
	ask("replica status", wire.GetReplicaStatus, ""),
	ask("cold read limits", wire.GetColdReadLimits, ""),
	ask("delete the expired log", wire.DeleteExpiredLog, ""),
	ask("clean expired queues", wire.CleanExpiredQueues, ""),
	ask("clean unused topics", wire.CleanUnusedTopics, ""),
	{name: "queue entries", codes: []int{wire.QueryConsumeQueue}, run: func(r *rig) {
		r.do(request(wire.QueryConsumeQueue, "", "topic", "t", "queueId", "0", "index", "0", "count", "1", "consumerGroup", "g"))
	}},
	// These are refused, for want of a client to pass them to or of a message.
	ask("reply", wire.SendReply, "b", wire.SystemError, wire.BadParameter),
	ask("reply v2", wire.SendReplyV2, "b", wire.SystemError, wire.BadParameter),
	ask("running info", wire.GetConsumerRunningInfo, "", wire.SystemError),
	ask("consume directly", wire.ConsumeDirectly, "", wire.SystemError),
	ask("resume a transaction", wire.ResumeTransaction, "", wire.SystemError, wire.NoTopic),
	ask("mark a dead letter", wire.MarkRedriven, "", wire.BadParameter),
	ask("change settings", wire.UpdateBrokerConfig, "", wire.NoPermission, wire.UnknownRequest),
	{name: "consumer status", codes: []int{wire.GetConsumerStatus}, run: func(r *rig) {
		r.do(request(wire.GetConsumerStatus, "", "group", "offline", "topic", "t"), wire.SystemError, wire.ConsumerOffline)
	}},
	ask("running settings", wire.GetSettings, "", wire.UnknownRequest), // Only a node has them.
	listing(job{name: "drain status", codes: []int{wire.DrainBroker}, run: func(r *rig) { r.do(request(wire.DrainBroker, "", "action", wire.DrainStatus)) }}),
	listing(ask("all topics", wire.GetAllTopics, "")),
	listing(ask("all groups", wire.GetAllGroups, "")),
	listing(ask("all consume stats", wire.GetAllConsumeStats, "")),
	listing(ask("all producers", wire.GetAllProducers, "")),

	{name: "register a change", run: func(r *rig) {
		r.routes.DropTopic("absent")
		r.routes.Refresh()
		r.routes.Settle()
	}},
	askNames("route", wire.GetRoute),
	askNames("cluster info", wire.GetClusterInfo),
	askNames("broker nodes", wire.GetBrokerNodes),
	askNames("system routes", wire.GetSystemRoutes),
	askNames("put a value", wire.PutKV),
	listing(askNames("topic list", wire.GetTopicList)),

	{name: "housekeeping", run: func(r *rig) { must(r.tb, r.master.Housekeep(time.Now())) }},
	{name: "a slave follows a commit", run: func(r *rig) {
		r.do(committing("g0", "t0", r.n%2))
		must(r.tb, r.slave.Housekeep(time.Now()))
	}},
	{name: "look for overdue transactions", run: func(r *rig) { r.store.Transactions().Overdue(r.store.Now().UnixMilli()) }},
	listing(job{name: "metrics", run: func(r *rig) {
		r.metrics.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil))
	}}),
}

// measure returns a job's median time, and the fewest bytes that it allocated, since other work in the process only adds to them.
func (r *rig) measure(j job, runs int) (took time.Duration, bytes uint64) {
	times, sizes := make([]time.Duration, runs), make([]uint64, runs)
	var before, after runtime.MemStats
	for i := range runs {
		r.n++
		runtime.ReadMemStats(&before)
		began := time.Now()
		j.run(r)
		times[i] = time.Since(began)
		runtime.ReadMemStats(&after)
		sizes[i] = after.TotalAlloc - before.TotalAlloc
	}
	slices.Sort(times)
	return times[runs/2], slices.Min(sizes)
}

// BenchmarkTenTimesTheState gives each job's cost beside 1,000 topics and groups, and how that grows beside 10,000. Run it with -benchtime 1x.
func BenchmarkTenTimesTheState(b *testing.B) {
	usual, large := newRig(b, 1000), newRig(b, 10_000)
	for _, j := range jobs {
		b.Run(j.name, func(b *testing.B) {
			usual.tb, large.tb = b, b
			runs := 101
			if j.listsAll {
				runs = 3
			}
			took, bytes := usual.measure(j, runs)
			tookLarge, bytesLarge := large.measure(j, runs)
			b.ReportMetric(float64(took), "ns/op")
			b.ReportMetric(float64(tookLarge)/float64(took), "x-time")
			b.ReportMetric(float64(bytesLarge+1)/float64(bytes+1), "x-bytes")
		})
	}
}

func TestNoJobAllocatesForStateThatItDoesNotTouch(t *testing.T) {
	small, large := newRig(t, 50), newRig(t, 1000)
	for _, j := range jobs {
		if j.listsAll || j.name == "list transactions" { // whose page is not full at these sizes
			continue
		}
		_, bytes := small.measure(j, 9)
		if _, bytesLarge := large.measure(j, 25); bytesLarge > 2*bytes+4096 {
			t.Errorf("%s: %d bytes, and %d beside 20 times the state", j.name, bytes, bytesLarge)
		}
	}
}

func TestEveryRequestIsMeasured(t *testing.T) {
	for _, code := range remoting.HandledCodes() {
		if !slices.ContainsFunc(jobs, func(j job) bool { return slices.Contains(j.codes, code) }) {
			t.Errorf("no job has request code %d", code)
		}
	}
}
