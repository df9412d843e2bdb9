//go:build system && !race

package compat

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/test/harness"
)

// generateTraffic does a little of everything that RocketMQ counts, and leaves a group behind with a message in flight.
func generateTraffic(a *app) {
	do := func(code int, body string, fields client.Fields) {
		_, err := a.request(code, fields, body)
		must(a, err)
	}
	do(wire.Heartbeat, fmt.Sprintf(`{"clientID":"c","producerDataSet":[{"groupName":"p"}],"consumerDataSet":[{"groupName":%q,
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
	harness.Eventually(a, "the queue has all", func() bool {
		end, err := a.conn.Offset(a.Context(), q.Request(wire.GetMaxOffset))
		return err == nil && end == 7
	})

	pull := func(from int64, wait time.Duration) client.Pulled {
		request := q.PullRequest(from, 3, "*", wait)
		request.Fields["consumerGroup"] = a.group
		pulled, err := a.conn.Pull(a.Context(), request)
		must(a, err)
		return pulled
	}
	query := q.Request(wire.QueryConsumerOffset)
	query.Fields["consumerGroup"] = a.group
	_, err = a.conn.Do(a.Context(), query, wire.NotFound)
	must(a, err)
	pull(7, time.Millisecond)
	pulled := pull(0, 0)
	do(wire.UpdateConsumerOffset, "", client.Fields{"consumerGroup": a.group, "topic": a.topic, "queueId": "0", "commitOffset": "1"})
	do(wire.SendMessageBack, "", client.Fields{
		"group": a.group, "originTopic": a.topic, "offset": fmt.Sprint(pulled.Records[0].LogOffset()), "delayLevel": "-1", "maxReconsumeTimes": "16",
	})
}

// scrape returns the values of RocketMQ's series by name and labels.
func scrape(t *testing.T, s *deployment) map[string]float64 {
	response, err := http.Get("http://" + s.metrics + "/metrics")
	must(t, err)
	body, err := io.ReadAll(response.Body)
	must(t, errors.Join(err, response.Body.Close()))
	number := func(text string) float64 {
		value, err := strconv.ParseFloat(text, 64)
		must(t, err)
		return value
	}
	series := map[string]float64{}
	for _, match := range regexp.MustCompile(`(?m)^(rocketmq_\w+)\{(.*?),?\} (\S+)`).FindAllStringSubmatch(string(body), -1) {
		labels := slices.DeleteFunc(strings.Split(match[2], ","), func(label string) bool { return strings.HasPrefix(label, "otel_") })
		if i := slices.IndexFunc(labels, func(label string) bool { return strings.HasPrefix(label, "le=") }); i >= 0 {
			labels[i] = fmt.Sprint("le=", number(strings.Trim(labels[i], `le="`)))
		}
		slices.Sort(labels)
		series[fmt.Sprint(match[1], labels)] = number(match[3])
	}
	return series
}

func awaitSeries(t *testing.T, s *deployment, pattern string, want float64) {
	name := regexp.MustCompile(pattern)
	harness.Eventually(t, fmt.Sprint(pattern, " is ", want), func() bool {
		for series, value := range scrape(t, s) {
			if name.MatchString(series) {
				return value == want
			}
		}
		return false
	})
}

var (
	// apacheOnly are the series of parts that only Apache's broker has, and three histograms that the manual lists as missing.
	apacheOnly = regexp.MustCompile(`^rocketmq_(pop|timer|delay_message_latency|finish_message_latency|topic_create)_|is_system="true"|processor="`)
	// counts are the series that must be equal. Other values depend on the time, or on a record's size.
	counts = regexp.MustCompile(`^rocketmq_(\w*messages\w*|\w+_connections|message_size_count|broker_permission)\[`)
)

func TestSystemMetricsAreApaches(t *testing.T) {
	ours, apaches := startUringmq(t, t.TempDir()), startApache(t, nil)
	ours.goScenario("metrics", generateTraffic).run(t)
	apaches.goScenario("metrics", generateTraffic).run(t)
	// A Go producer's first heartbeat comes after a second, or after 31 if it has no route by then.
	const goProducers = `^rocketmq_producer_connections\[.*version="v4_`
	awaitSeries(t, ours, goProducers, 2)
	awaitSeries(t, apaches, goProducers, 2)
	// Apache's broker counts timers and transactions late.
	for name, value := range map[string]float64{"timing_messages": 1, "commit_messages_total": 1, "rollback_messages_total": 1, "half_messages": 0} {
		awaitSeries(t, apaches, `^rocketmq_`+name+`\[.*topic="go-metrics"`, value)
	}
	got := scrape(t, ours)
	want := scrape(t, apaches)
	maps.DeleteFunc(want, func(series string, _ float64) bool { return apacheOnly.MatchString(series) })
	for series, value := range want {
		if _, shown := got[series]; !shown || counts.MatchString(series) && got[series] != value {
			t.Errorf("%s is %v at Apache's broker, and here %v (%t)", series, value, got[series], shown)
		}
	}
	t.Logf("compared %d series", len(want))
	if len(want) < 100 {
		t.Error("too few series were compared")
	}
}
