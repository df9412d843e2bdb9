//go:build system && !race

package compat

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2"

	"github.com/uringmq/uringmq/internal/client"
	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/testhost"
)

// leaveTraces does a little of everything that RocketMQ counts, and leaves a group behind with a message in flight.
func leaveTraces(a *app) {
	do := func(code int, body string, fields client.Fields) {
		_, err := a.conn.Do(a.Context(), client.Request{Header: remoting.Header{Code: code}, Fields: fields, Body: []byte(body)})
		must(a, err)
	}
	do(remoting.Heartbeat, fmt.Sprintf(`{"clientID":"c","producerDataSet":[{"groupName":"p"}],"consumerDataSet":[{"groupName":%q,
		"consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING","consumeFromWhere":"CONSUME_FROM_FIRST_OFFSET",
		"subscriptionDataSet":[{"topic":%q,"subString":"*","subVersion":1,"expressionType":"TAG"}]}]}`, a.group, a.topic), nil)

	q, p := client.Queue{Topic: a.topic}, a.producer()
	a.send(p, a.message("a"), a.message("b"), a.message(string(make([]byte, 2000))))
	_, err := p.SendSync(a.Context(), a.message("batch1"), a.message("batch2"))
	must(a, err)
	for name, value := range map[string]string{"__SHARDINGKEY": "k", "TIMER_DELAY_SEC": "3600"} {
		_, err = a.conn.Send(a.Context(), q, record.AppendProperty(nil, name, []byte(value)), []byte(name))
		must(a, err)
	}
	transactions, err := rocketmq.NewTransactionProducer(&decider{}, a.producerOptions()...)
	must(a, err)
	a.start(transactions)
	for _, body := range []string{"roll back", "commit"} {
		_, err := transactions.SendMessageInTransaction(a.Context(), a.message(body))
		must(a, err)
	}
	testhost.Eventually(a, "the queue has all", func() bool {
		end, err := a.conn.Offset(a.Context(), q.Request(remoting.GetMaxOffset))
		return err == nil && end == 7
	})

	pull := func(from int64, wait time.Duration) client.Pulled {
		request := q.PullRequest(from, 3, "*", wait)
		request.Fields["consumerGroup"] = a.group
		pulled, err := a.conn.Pull(a.Context(), request)
		must(a, err)
		return pulled
	}
	pull(7, time.Millisecond)
	pulled := pull(0, 0)
	do(remoting.UpdateConsumerOffset, "", client.Fields{"consumerGroup": a.group, "topic": a.topic, "queueId": "0", "commitOffset": "1"})
	do(remoting.SendMessageBack, "", client.Fields{
		"group": a.group, "originTopic": a.topic, "offset": fmt.Sprint(pulled.Records[0].LogOffset()), "delayLevel": "-1", "maxReconsumeTimes": "16",
	})
}

func TestSystemMetrics(t *testing.T) {
	s := startApache(t)
	s.goScenario("metrics", func(a *app) {
		leaveTraces(a)
		time.Sleep(3 * time.Second)
		r, err := http.Get("http://" + s.metrics + "/metrics")
		must(t, err)
		b, _ := io.ReadAll(r.Body)
		os.WriteFile("/tmp/watch-deb/apache.txt", b, 0o644)
	}).play(t)
}
