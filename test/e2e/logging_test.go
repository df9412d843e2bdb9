package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

func (l *logBuffer) count(pattern string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(regexp.MustCompile(pattern).FindAllString(l.text.String(), -1))
}

func (f *fixture) logsRejected(pattern string) {
	f.t.Helper()
	if count := f.log.count(`msg="refusing a request" client=127\.0\.0\.1:\d+ ` + pattern); count != 1 {
		f.t.Errorf("%d lines match %s, want 1", count, pattern)
	}
}

func TestAnErrorIsLoggedOnceWithItsClientRequestAndCause(t *testing.T) {
	f := newFixture(t, store.Options{})
	for range 3 {
		f.rejects(queue.SendRequest(nil, nil), wire.IllegalMessage, "empty")
		f.rejects(request(wire.Heartbeat, "{"), wire.BadParameter, "not valid")
		f.rejects(with(commit("g", 0), "topic", "absent"), wire.NoTopic, "absent")
		f.rejects(request(wire.SendMessageBack, "", "group", "g", "offset", "12345"), wire.SystemError, "12345")
		f.rejects(request(3005, ""), wire.UnknownRequest, "--acl")
	}
	f.logsRejected(`request=send_message_v2 code=310 .*topic=t .*response=13 error="the body is empty"`)
	f.logsRejected(`request=heart_beat code=34 response=29 error=".*not valid`)
	f.logsRejected(`request=update_consumer_offset .*group=g .*error="topic absent does not exist"`)
	f.logsRejected(`request=consumer_send_msg_back .*error=".*12345"`)
	f.logsRejected(`request=3005 .*--acl`)

	// Nobody else hears of this one.
	oneWay := with(commit("g", 0), "commitOffset", "-5")
	socket := f.socket()
	w := wire.Begin(nil, wire.Header{Code: oneWay.Code, Flag: wire.FlagOneWay}, "")
	for name, value := range oneWay.Fields {
		w.Text(name, value)
	}
	_, err := socket.Write(w.End(0))
	must(t, err)
	harness.Eventually(t, "a one-way request's error is logged", func() bool { return f.log.has("commitOffset is -5") })

	f.Conn = f.dial(f.at.Namesrv)
	f.rejects(request(wire.UpdateNamesrvConfig, ""), wire.NoPermission, "remotely")
	f.logsRejected(`request=update_namesrv_config .*remotely`)
}

func TestOrdinaryResponsesAreNotLoggedAsErrors(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.send("", "b")
	f.pull(queue.PullRequest(1, 1, "*", 0))
	f.pull(queue.PullRequest(9, 1, "*", 0))
	f.rejects(with(position("g"), "setZeroIfNotFound", "false"), wire.NotFound, "no offset")
	f.rejects(request(wire.QueryMessage, "", "topic", "t", "key", "absent"), wire.NotFound, "no message")
	f.rejects(request(wire.GetConsumerList, "", "consumerGroup", "g"), wire.SystemError, "no members")
	f.rejects(request(wire.GetConsumerConnections, "", "consumerGroup", "g"), wire.ConsumerOffline, "not online")
	f.rejects(request(wire.GetBrokerStats, "", "statsName", "GROUP_GET_NUMS", "statsKey", "t@g"), wire.SystemError, "does not exist")
	f.Conn = f.dial(f.at.Namesrv)
	f.rejects(request(wire.GetRoute, "", "topic", "new"), wire.NoTopic, "new")
	if f.log.has("refusing") {
		t.Error("an ordinary response is logged as an error")
	}
}

func TestATopicThatCannotBeMadeIsNamedAsTheUserDid(t *testing.T) {
	f := newFixture(t, store.Options{}, func(f *fixture) { f.config.AutoCreateTopics = false })
	_, err := client.DialWriter(t.Context(), nil, f.at.Namesrv.String(), "orders")
	if err == nil || !strings.Contains(err.Error(), "topic orders does not exist") {
		t.Errorf("got %v", err)
	}
	f.logsRejected(`request=get_routeinfo_by_topic code=105 topic=orders response=17`)
	if f.log.has(wire.AutoCreateTopic) {
		t.Error("the log names the topic whose route producers borrow")
	}
}
