package e2e

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

// getAs is get with an identity's user and certificates.
func (f *fixture) getAs(id *identity.Identity, path string) string {
	scheme, transport := "http://", &http.Transport{DisableKeepAlives: true}
	if id.UsesTLS() {
		scheme, transport.TLSClientConfig = "https://", id.ClientConfig()
	}
	request, err := http.NewRequest(http.MethodGet, scheme+f.at.HTTP.String()+path, nil)
	must(f.t, err)
	if c := id.Credentials(); c.User != "" {
		request.SetBasicAuth(c.User, string(c.Secret))
	}
	response, err := transport.RoundTrip(request)
	must(f.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	must(f.t, err)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

// shows waits until /metrics has a line for each pattern.
func (f *fixture) shows(patterns ...string) {
	f.t.Helper()
	for _, pattern := range patterns {
		line := regexp.MustCompile("(?m)^" + pattern + "$")
		harness.Eventually(f.t, "/metrics has "+pattern, func() bool { return line.MatchString(f.getAs(f.id, "/metrics")) })
	}
}

func TestMetricsFollowTheTraffic(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	for range 5 {
		f.send("", "b")
	}
	f.sendWith(queue, "later", "TIMER_DELAY_SEC=3600")
	f.sendWith(queue, "undecided", "TRAN_MSG=true PGROUP=p")
	f.do(verdict(f.sendWith(queue, "undone", "TRAN_MSG=true PGROUP=p"), record.FlagRolledBack))
	f.do(clustering)
	f.pull(with(queue.PullRequest(0, 3, "*", 0), "consumerGroup", "g"))
	f.do(commit("g", 1))
	f.rejects(queue.SendRequest(nil, make([]byte, 4<<20+1)), wire.IllegalMessage, "limit")
	const node, pair = `cluster="DefaultCluster",node_id="broker-a",node_type="broker"`, `consumer_group="g",is_system="false",topic="t"`
	f.shows(
		`rocketmq_messages_in_total{`+node+`,is_system="false",message_type="normal",topic="t"} 5`,
		`rocketmq_messages_out_total{`+node+`,`+pair+`} 3`,
		`rocketmq_consumer_lag_messages{.*`+pair+`,is_retry="false"} 4`,
		`rocketmq_consumer_ready_messages{.*} 2`,
		`rocketmq_consumer_inflight_messages{.*} 2`,
		`rocketmq_consumer_lag_latency_milliseconds{.*} [1-9]\d*`,
		`rocketmq_consumer_connections{.*consumer_group="g".*} 1`,
		`rocketmq_timing_messages{.*topic="t"} 1`,
		`rocketmq_half_messages{.*topic="t"} 1`,
		`rocketmq_rollback_messages_total{.*topic="t"} 1`,
		`rocketmq_rpc_latency_milliseconds_count{.*request_code="send_message_v2",response_code="success".*} 8`,
		`uringmq_refusals_total{.*cause="message_size"} 1`,
		`uringmq_records_read_total{.*source="tail"} [1-9]\d*`,
		`uringmq_sync_duration_seconds_count{.*} [1-9]\d*`,
		`uringmq_batch_size_bytes_count{.*} [1-9]\d*`,
		`uringmq_unsynced_bytes{.*} 0`,
		`uringmq_disk_free_bytes{.*} [1-9].*`,
		`uringmq_store_info{.*backend="\w+".*flush="sync"} 1`,
	)
	if page := f.get("/debug/pprof/heap"); !strings.HasPrefix(page, "404") {
		t.Error("profiles are served without being asked for")
	}
}

func TestReadinessEndsBeforeServingDoes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, func(f *fixture) { f.config.StopDelay, f.config.Profiles = time.Second, true })
	if ready, heap := f.get("/readyz"), f.get("/debug/pprof/heap"); ready != "200 ok\n" || !strings.HasPrefix(heap, "200") {
		t.Errorf("got %q and %.20q", ready, heap)
	}
	stopped := make(chan error)
	go func() { stopped <- f.stop() }()
	harness.Eventually(t, "/readyz fails", func() bool { return f.get("/readyz") == "503 stopping\n" })
	f.send("", "still served")
	f.Close()
	must(t, <-stopped)
	if f.log.has("WARN") || f.log.has("ERROR") {
		t.Error("the log is not quiet")
	}
}
