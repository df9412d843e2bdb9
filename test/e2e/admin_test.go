package e2e

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

func TestToolsSeeRealFigures(t *testing.T) {
	f := newFixture(t, store.Options{RetentionAge: 72 * time.Hour})
	for _, body := range []string{"a", "b", "c"} {
		f.send("", body)
	}
	records := f.pull(with(queue.PullRequest(0, 2, "*", 0), "consumerGroup", "g")).Records
	f.do(commit("g", 1))
	first, size := strconv.FormatInt(records[0].StoreTime(), 10), len(records[0])

	f.responds(request(wire.GetTopicStats, "", "topic", "t"), queue0+`:{"minOffset":0,"maxOffset":3,"lastUpdateTimestamp":1`)
	f.responds(request(wire.GetTopicStats, "", "topic", wire.AutoCreateTopic), `"maxOffset":0`)
	f.responds(request(wire.GetConsumeStats, "", "consumerGroup", "g"), queue0+`:{"brokerOffset":3,"consumerOffset":1,"pullOffset":2,"lastTimestamp":`+first)
	f.responds(request(wire.GetConsumeStats, "", "consumerGroup", "g", "topic", "absent"), `{"offsetTable":{},`)
	f.responds(request(wire.GetTopicConsumers, "", "topic", "t"), `{"groupList":["g"]}`)

	statistic := func(name, key string) client.Request {
		return request(wire.GetBrokerStats, "", "statsName", name, "statsKey", key)
	}
	f.responds(statistic("TOPIC_PUT_NUMS", "t"), `"statsMinute":{"sum":3,`, `"statsDay":{"sum":3,`)
	f.responds(statistic("TOPIC_PUT_SIZE", "t"), `"sum":`+strconv.Itoa(3*size))
	f.responds(statistic("GROUP_GET_NUMS", "t@g"), `"sum":2,`, `"avgpt":2}`)
	f.responds(statistic("BROKER_GET_NUMS", "DefaultCluster"), `"sum":2,`)
	f.rejects(statistic("GROUP_GET_NUMS", "t@other"), wire.SystemError, "does not exist")
	f.responds(request(wire.GetRuntimeInfo, ""), `"msgPutTotalTodayNow":"3"`, `"msgGetTotalTodayNow":"2"`,
		`"earliestMessageTimeStamp":"`+first, `"putMessageSizeTotal":"`+strconv.Itoa(3*size), `"commitLogDirCapacity":"Total : `)
	f.responds(request(wire.GetBrokerConfig, ""), "\nflushDiskType=SYNC_FLUSH\n", "\nmappedFileSizeCommitLog=16777216\n", "\nfileReservedTime=72\n")
}

// One missing or malformed key costs RocketMQ's exporter all of a broker's figures.
func TestRuntimeInfoHasWhatTheExporterParses(t *testing.T) {
	info, err := newFixture(t, store.Options{}).RuntimeInfo(t.Context())
	must(t, err)
	const decimal, size = `-?\d+(\.\d+)?`, `\d+(\.\d+)? ([KMGTP]i)?B`
	for form, keys := range map[string]string{
		`-?\d+`: `msgPutTotalYesterdayMorning msgPutTotalTodayMorning msgPutTotalTodayNow msgGetTotalYesterdayMorning msgGetTotalTodayMorning
			msgGetTotalTodayNow sendThreadPoolQueueSize sendThreadPoolQueueCapacity sendThreadPoolQueueHeadWaitTimeMills pullThreadPoolQueueSize
			pullThreadPoolQueueCapacity pullThreadPoolQueueHeadWaitTimeMills queryThreadPoolQueueSize queryThreadPoolQueueCapacity
			queryThreadPoolQueueHeadWaitTimeMills commitLogMinOffset commitLogMaxOffset putMessageEntireTimeMax getMessageEntireTimeMax
			putMessageTimesTotal putMessageSizeTotal bootTimestamp brokerVersion dispatchMaxBuffer dispatchBehindBytes pageCacheLockTimeMills
			earliestMessageTimeStamp startAcceptSendRequestTimeStamp remainTransientStoreBufferNumbs`,
		decimal:                                 "commitLogDiskRatio consumeQueueDiskRatio putMessageAverageSize",
		decimal + " " + decimal + " " + decimal: "putTps getFoundTps getMissTps getTotalTps getTransferredTps getTransferedTps",
		size:                                    "remainHowManyDataToFlush",
		"Total : " + size + ", Free : " + size + `\.`: "commitLogDirCapacity",
	} {
		for key := range strings.FieldsSeq(keys) {
			if !regexp.MustCompile("^" + form + "$").MatchString(info[key]) {
				t.Errorf("%s is %q", key, info[key])
			}
		}
	}
}

func TestTopicSettingsAreReadBackAndHonoured(t *testing.T) {
	f := newFixture(t, store.Options{})
	update := request(wire.CreateTopic, "", "topic", "t", "readQueueNums", "2", "writeQueueNums", "2")
	f.do(with(update, "perm", "2", "attributes", "+a=1,+b=2"))
	f.rejects(queue.PullRequest(0, 1, "*", 0), wire.NoPermission, "not readable")
	f.do(with(update, "perm", "4", "attributes", "-a"))
	f.restart()
	f.rejects(queue.SendRequest(nil, []byte("m")), wire.NoPermission, "not writable")
	const config = `{"topicName":"t","topicFilterType":"SINGLE_TAG","readQueueNums":2,"writeQueueNums":2,"perm":4,"attributes":{"b":"2"}}`
	f.responds(request(wire.GetTopicConfig, "", "topic", "t"), config)
	f.responds(request(wire.GetAllTopics, ""), `"t":`+config)
	f.responds(request(wire.GetSystemTopics, ""), `"TBW102"`)
	f.rejects(request(wire.GetTopicConfig, "", "topic", "u"), wire.NoTopic, "does not exist")
}

func TestToolsSeeWhoIsConnected(t *testing.T) {
	f := newFixture(t, store.Options{})
	consumers, producers := request(wire.GetConsumerConnections, "", "consumerGroup", "g"), request(wire.GetProducerConnections, "", "producerGroup", "p")
	beat := joining("c", "CLUSTERING", "TAG", "TagA")
	beat.Encoding = wire.Binary
	f.do(beat)
	f.responds(consumers, `"messageModel":"CLUSTERING"`, `"language":"GO","version":479`, `"tagsSet":["TagA"],"codeSet":[2598919]`)
	f.responds(producers, `{"connectionSet":[{"clientId":"c","clientAddr":"127.0.0.1:`)
	f.responds(request(wire.GetAllProducers, ""), `{"data":{"p":[{"clientId":"c"`)
	f.do(request(wire.UnregisterClient, "", "consumerGroup", "g", "producerGroup", "p"))
	f.rejects(consumers, wire.ConsumerOffline, "not online")
	f.rejects(producers, wire.SystemError, "not online")
}

// impersonate joins as client c, and responds to each of the broker's requests with the body that respond makes.
func (f *fixture) impersonate(respond func(call *wire.Command) string) *net.TCPConn {
	socket, joined := f.socket(), make(chan struct{})
	_, err := socket.Write(clustering.Encode(nil))
	must(f.t, err)
	go func() {
		var frame wire.Command
		for reader := wire.NewReader(socket); reader.Read(&frame) == nil; {
			if frame.IsResponse() {
				close(joined)
			} else if !frame.IsOneWay() {
				_, _ = socket.Write(client.Request{Header: frame.Response(wire.Success), Body: []byte(respond(&frame))}.Encode(nil))
			}
		}
	}()
	<-joined
	return socket
}

func TestToolsReachConsumersThroughTheBroker(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.impersonate(func(call *wire.Command) string {
		if call.Code == wire.GetClientOffsets {
			return `{"consumerTable":{},"messageQueueTable":{` + queue0 + `:7}}`
		}
		records, _ := record.ParseAll(call.Body)
		return strconv.Itoa(call.Code) + " from " + string(call.Field("brokerName")) + ": " + bodies(records)
	})
	info := request(wire.GetConsumerRunningInfo, "", "consumerGroup", "g", "clientId", "c")
	f.responds(info, "307 from broker-a")
	f.rejects(with(info, "clientId", "absent"), wire.SystemError, "not online")
	f.responds(request(wire.ConsumeDirectly, "", "consumerGroup", "g", "clientId", "c", "msgId", f.send("", "again").ID), "309 from broker-a: again")
	status := request(wire.GetConsumerStatus, "", "topic", "t", "group", "g")
	f.responds(status, `{"consumerTable":{"c":{`+queue0+`:7}}}`)
	f.responds(with(status, "clientAddr", "absent"), `{"consumerTable":{}}`)
}

func TestAReplyReachesItsRequester(t *testing.T) {
	f := newFixture(t, store.Options{})
	pushed := make(chan *wire.Command, 1)
	f.impersonate(func(call *wire.Command) string { pushed <- call.Clone(); return "" })
	const topic, properties = "DefaultCluster_REPLY_TOPIC", "REPLY_TO_CLIENT\x01c\x02CORRELATION_ID\x017"
	java := request(wire.SendReplyV2, "pong", "b", topic, "e", "0", "i", properties)
	fromGo := request(wire.SendReply, "", "topic", topic, "queueId", "0", "properties", properties)
	for _, reply := range []client.Request{java, fromGo} {
		response, got := f.do(reply), <-pushed
		if got.Code != wire.PushReply || string(got.Body) != string(reply.Body) || string(got.Field("topic")) != topic ||
			string(record.Properties(got.Field("properties")).Get("CORRELATION_ID")) != "7" || string(response.Field("queueOffset")) != "0" {
			t.Errorf("the requester got %q", got.Fields)
		}
	}
	f.rejects(with(java, "i", "REPLY_TO_CLIENT\x01absent"), wire.SystemError, "no producer")

	// A requester that leaves without a response fails the reply at once, and one that waits blocks nothing.
	silent := f.on(f.at.Broker)
	silent.do(request(wire.Heartbeat, `{"clientID":"silent","producerDataSet":[{"groupName":"p"}]}`))
	go func() {
		<-silent.Notices
		_, _ = f.RuntimeInfo(t.Context())
		silent.Close()
	}()
	f.rejects(with(java, "i", "REPLY_TO_CLIENT\x01silent"), wire.SystemError, "connection has closed")
}

func TestTraceIsOnOnlyWhenAskedFor(t *testing.T) {
	f := newFixture(t, store.Options{})
	for i, want := range []string{"false   17", "true true DefaultRegion 0"} {
		reported := f.do(queue.SendRequest([]byte("TRACE_ON\x01false"), []byte("m"))).Field("TRACE_ON")
		stored := f.pull(queue.PullRequest(int64(i), 1, "*", 0)).Records[0].Properties()
		route, err := f.dial(f.at.Namesrv).RoundTrip(t.Context(), request(wire.GetRoute, "", "topic", "RMQ_SYS_TRACE_TOPIC"))
		must(t, err)
		if got := strings.Join([]string{string(reported), string(stored.Get("TRACE_ON")), string(stored.Get("MSG_REGION")), strconv.Itoa(route.Code)}, " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		f.config.Trace = true
		f.restart()
	}
}

func TestTheVIPPort(t *testing.T) {
	f := newFixture(t, store.Options{}, func(f *fixture) { f.config.Listen = fmt.Sprint("127.0.0.1:", harness.ReservePorts(t, 3)+2) })
	own := f.at.Broker
	vip := netip.AddrPortFrom(own.Addr(), own.Port()-2)
	f.on(vip).send("", "m")
	if host := f.pull(queue.PullRequest(0, 1, "*", 0)).Records[0].StoreHost(); host != own {
		t.Errorf("the store host is %v, want %v", host, own)
	}

	// A broker whose VIP port is taken goes on without it.
	f.Close()
	must(t, f.stop())
	taken, err := net.Listen("tcp", vip.String())
	must(t, err)
	defer func() { _ = taken.Close() }()
	f.start()
	f.send("", "m")
}

func TestGRPCIsToldWhyItIsRejected(t *testing.T) {
	socket := newFixture(t, store.Options{}).socket()
	_, err := io.WriteString(socket, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
	must(t, err)
	response, err := io.ReadAll(socket)
	const settings = "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
	goAway, ok := strings.CutPrefix(string(response), settings)
	if err != nil || !ok || goAway[3] != 7 || int(goAway[2]) != len(goAway)-len(settings) || !strings.Contains(goAway, "--grpc-listen") {
		t.Errorf("got %q, %v", response, err)
	}
}
