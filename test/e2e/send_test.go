package e2e

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

func TestASendComesBackAsItsRecordInBothEncodings(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend disk.Backend) {
		f := newFixture(t, store.Options{IO: backend})
		for offset, encoding := range []wire.Encoding{wire.JSON, wire.Binary} {
			send := request(wire.SendMessage, "\x78\x9c compressed", "topic", "t", "queueId", "0", "sysFlag", "817", "flag", "7",
				"bornTimestamp", "1234", "reconsumeTimes", "2", "properties", "TAGS\x01中\x02UNIQ_KEY\x01ID\x02CLUSTER\x01elsewhere\x02POP_CK\x01x")
			pull := queue.PullRequest(int64(offset), 32, "中", 0)
			send.Encoding, pull.Encoding = encoding, encoding
			response, r := f.do(send), f.pull(pull).Records[0]
			got := fmt.Sprintf("%d %s %s %s", response.Encoding, response.Field("queueOffset"), response.Field("transactionId"), response.Field("msgId"))
			if want := fmt.Sprintf("%d %d ID %s", encoding, offset, record.AppendOffsetID(nil, f.at.Broker, r.LogOffset())); got != want {
				t.Errorf("the response is %q, want %q", got, want)
			}
			got = fmt.Sprintf("%q %q %#x %d %d %d %v", r.Body(), r.Properties(), r.SysFlag(), r.Flag(), r.BornTime(), r.Reconsumed(), r.StoreHost())
			if want := `"x\x9c compressed" "TAGS\x01中\x02UNIQ_KEY\x01ID\x02CLUSTER\x01DefaultCluster\x02" 0x301 7 1234 2 ` + f.at.Broker.String(); got != want {
				t.Errorf("the record is %s, want %s", got, want)
			}
		}
	})
}

func TestBatchAndOneWaySends(t *testing.T) {
	f := newFixture(t, store.Options{})
	oneWay := queue.SendRequest(nil, []byte("one-way"))
	oneWay.Flag = wire.FlagOneWay
	f.do(oneWay)
	response := f.do(batchRequest(slices.Concat(batchEntry(1, "first", "TAGS\x01a"), batchEntry(2, "second", ""))))
	records := f.pull(queue.PullRequest(0, 32, "", 0)).Records
	if bodies(records) != "one-way first second" || records[2].Flag() != 2 || len(records[0].Properties().Get("UNIQ_KEY")) != 32 {
		t.Fatalf("got %q", records)
	}
	ids := fmt.Sprintf("%s,%s", record.AppendOffsetID(nil, f.at.Broker, records[1].LogOffset()), record.AppendOffsetID(nil, f.at.Broker, records[2].LogOffset()))
	if string(response.Field("msgId")) != ids || string(response.Field("queueOffset")) != "1" {
		t.Errorf("got %q, want the ids %s", response.Fields, ids)
	}
}

func TestTopicsAndTheirRoutes(t *testing.T) {
	f := newFixture(t, store.Options{})
	route := func(topic string) string {
		response, err := f.dial(f.at.Namesrv).RoundTrip(t.Context(), request(wire.GetRoute, "", "topic", topic))
		must(t, err)
		return fmt.Sprint(response.Code, string(response.Body))
	}
	routeOf := func(read, write, perm int) string {
		return fmt.Sprintf(`0{"brokerDatas":[{"cluster":"DefaultCluster","brokerName":"broker-a","brokerAddrs":{"0":"%v"}}],"queueDatas":[{"brokerName":"broker-a",`+
			`"readQueueNums":%d,"writeQueueNums":%d,"perm":%d,"topicSysFlag":0}],"filterServerTable":{}}`, f.at.Broker, read, write, perm)
	}
	if route("new") != "17" || route("TBW102") != routeOf(8, 8, 7) {
		t.Errorf("got %s and %s", route("new"), route("TBW102"))
	}
	f.do(with(queue.SendRequest(nil, []byte("b")), "b", "new", "d", "100", "e", "-1"))
	f.do(request(wire.CreateTopic, "", "topic", "t", "readQueueNums", "6", "writeQueueNums", "2", "perm", "4"))
	f.restart()
	if route("new") != routeOf(8, 8, 6) || route("t") != routeOf(6, 2, 4) {
		t.Errorf("got %s and %s", route("new"), route("t"))
	}
	f.rejects(queue.SendRequest(nil, []byte("b")), wire.NoPermission, "not writable")
}

func TestBadRequestsNameTheirCauseAndStoreNothing(t *testing.T) {
	f := newFixture(t, store.Options{})
	logEnd := func() string {
		f.restart() // A restart writes nothing if nothing has changed.
		info, err := f.RuntimeInfo(t.Context())
		must(t, err)
		return info["commitLogMaxOffset"]
	}
	before := logEnd()
	send, pull, entry := queue.SendRequest(nil, []byte("b")), queue.PullRequest(0, 32, "*", 0), batchEntry(0, "body", "")
	create := request(wire.CreateTopic, "", "topic", "u", "readQueueNums", "1", "writeQueueNums", "1")
	for _, c := range []struct {
		request client.Request
		code    int
		words   string
	}{
		{request(9999, ""), wire.UnknownRequest, "9999"},
		{with(send, "b", "../../etc"), wire.BadParameter, "illegal character"},
		{with(send, "b", strings.Repeat("x", 128)), wire.BadParameter, "limit of 127"},
		{with(send, "b", "TBW102"), wire.BadParameter, "reserved"},
		{with(send, "b", "u", "c", ""), wire.NoTopic, "does not exist"},
		{with(send, "e", "4"), wire.BadParameter, "no queue 4"},
		{with(send, "b", "u", "e", "4"), wire.BadParameter, "no queue 4"},
		{with(send, "e", "x"), wire.BadParameter, "queueId"},
		{with(send, "b", "u", "i", "p\x01"+strings.Repeat("v", 40_000)), wire.IllegalMessage, "properties"},
		{with(send, "i", "DELAY\x01soon"), wire.IllegalMessage, "not a whole number"},
		{with(send, "i", "TIMER_DELAY_SEC\x0131622401"), wire.IllegalMessage, "366 days"},
		{batchRequest(batchEntry(0, "x", "DELAY\x011")), wire.IllegalMessage, "a batch cannot hold"},
		{with(send, "i", "TRAN_MSG\x01true\x02PGROUP\x01p\x02DELAY\x011"), wire.IllegalMessage, "cannot be delayed"},
		{with(send, "i", "TRAN_MSG\x01true"), wire.IllegalMessage, "needs its producer group"},
		{queue.SendRequest(nil, nil), wire.IllegalMessage, "empty"},
		{queue.SendRequest(nil, make([]byte, 4<<20+1)), wire.IllegalMessage, "limit"},
		{with(batchRequest(slices.Concat(entry, entry[:len(entry)-1])), "b", "u"), wire.IllegalMessage, "message 2 of the batch"},
		{batchRequest(slices.Concat(entry, []byte{0})), wire.IllegalMessage, "message 2 of the batch"},
		{batchRequest(slices.Repeat(entry, 20_000)), wire.IllegalMessage, "limit"},
		{with(create, "topic", "a/b"), wire.BadParameter, "illegal character"},
		{with(create, "readQueueNums", "9999999"), wire.BadParameter, "queues"},
		{with(create, "attributes", "+cleanup.policy=COMPACTION"), wire.BadParameter, "not supported"},
		{with(pull, "topic", "u"), wire.NoTopic, "does not exist"},
		{with(pull, "queueId", "-1"), wire.BadParameter, "no queue -1"},
		{with(pull, "consumerGroup", "../g"), wire.BadParameter, "illegal character"},
		{with(pull, "maxMsgNums", "-1"), wire.BadParameter, "maxMsgNums"},
		{with(pull, "expressionType", "SQL92"), wire.BadExpression, "not valid"},
		{with(pull, "expressionType", "XPATH"), wire.BadExpression, "not supported"},
		{with(queue.Request(wire.UpdateConsumerOffset), "consumerGroup", "g", "commitOffset", "-5"), wire.BadParameter, "negative"},
		{queue.Request(wire.SearchOffsetByTime), wire.BadParameter, "timestamp is missing"},
		{request(wire.Heartbeat, "{"), wire.BadParameter, "heartbeat"},
		{request(wire.CheckClientConfig, `{"subscriptionData":{"expressionType":"SQL92","subString":"a >"}}`), wire.BadExpression, "not valid"},
		{request(wire.UpdateBrokerConfig, "a=b"), wire.NoPermission, "remotely"},
		{request(200052, ""), wire.UnknownRequest, "peeking"},
		{request(wire.QueryAssignment, "{}"), wire.BadParameter, "topic"},
		{request(wire.SetRequestMode, `{"mode":"PUSH"}`), wire.BadParameter, "PULL or POP"},
		{request(wire.PutGroup, `{"groupName":"a/b"}`), wire.BadParameter, "illegal character"},
		{request(wire.PutGroup, `{"groupName":"g","retryQueueNums":-1}`), wire.BadParameter, "retryQueueNums"},
		{request(wire.LockQueues, `{"consumerGroup":"g"}`), wire.BadParameter, "client's id"},
		{request(wire.ResetOffset, "", "topic", "t", "group", "g", "timestamp", "0"), wire.NoGroup, "does not exist"},
		{request(wire.ConsumeDirectly, "", "consumerGroup", "g", "clientId", "c", "msgId", "zz"), wire.BadParameter, "offset id"},
	} {
		f.rejects(c.request, c.code, c.words)
	}
	if after := logEnd(); after != before {
		t.Errorf("the log grew from %s to %s", before, after)
	}
}

func TestAMalformedFrameClosesItsConnectionAlone(t *testing.T) {
	f := newFixture(t, store.Options{})
	for i, junk := range []string{"GET / HTTP/1.1\r\n\r\n", "\x00\x00\x00\x06\x00\x00\x00\x02{]", "\x00\x00\x00\x04\x07\x00\x00\x00"} {
		socket := f.socket()
		_, err := socket.Write(append(queue.SendRequest(nil, []byte("before the junk")).Encode(nil), junk...))
		must(t, err)
		var response wire.Command
		reader := wire.NewReader(socket)
		must(t, reader.Read(&response))
		if response.Code != wire.Success || !errors.Is(reader.Read(&response), io.EOF) {
			t.Errorf("%q did not end the connection after the good frame", junk)
		}
		must(t, socket.Close())
		if f.send("", "b").Offset != int64(2*i+1) {
			t.Error("the other connection was disturbed")
		}
	}
}

func TestPipelinedSendsKeepTheirOrderAndAllGetAResponse(t *testing.T) {
	const sends = 10_000
	f := newFixture(t, store.Options{})
	socket := f.socket()
	go func() {
		var frames []byte
		for i := range sends {
			r := queue.SendRequest(nil, []byte("b"))
			r.Opaque = int32(i)
			frames = r.Encode(frames)
		}
		_, _ = socket.Write(frames) // A failure shows as missing responses.
		_ = socket.CloseWrite()
	}()
	var response wire.Command
	responses := 0
	for reader := wire.NewReader(socket); reader.Read(&response) == nil; responses++ {
		if response.Code != wire.Success || string(response.Field("queueOffset")) != strconv.Itoa(int(response.Opaque)) {
			t.Fatalf("send %d got %d %q", response.Opaque, response.Code, response.Fields)
		}
	}
	if responses != sends {
		t.Errorf("got %d responses", responses)
	}
}
