package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

func TestPullStatuses(t *testing.T) {
	f := newFixture(t, store.Options{})
	check := func(from int64, count int, tags string, wait time.Duration, want string) {
		if got := outcome(f.pull(queue.PullRequest(from, count, tags, wait))); got != want {
			t.Errorf("%d from %d with %q: got %q, want %q", count, from, tags, got, want)
		}
	}
	check(0, 32, "*", 0, "19 next 0 of 0: ")
	check(1, 32, "*", time.Minute, "21 next 0 of 0: ")
	for _, tag := range []string{"a", "中", "😀", "a"} {
		f.send(tag, tag)
	}
	check(0, 3, "*", 0, "0 next 3 of 4: a 中 😀")
	check(0, 32, " 😀 ||中", 0, "0 next 4 of 4: 中 😀")
	check(0, 1, "中", 0, "0 next 2 of 4: 中")
	check(1, 32, "absent", time.Minute, "20 next 4 of 4: ")
	check(4, 32, "*", time.Millisecond, "19 next 4 of 4: ")
	check(5, 32, "*", 0, "21 next 0 of 4: ")
	check(-1, 32, "*", 0, "21 next 0 of 4: ")
}

func TestAConsumerThatDoesNotReadDelaysNobody(t *testing.T) {
	f := newFixture(t, store.Options{BufferSize: 1})
	body := strings.Repeat("x", 1<<20)
	stuck := f.socket()
	for from := range int64(60) { // That is twice the broker's buffer.
		f.send("", body)
		_, err := stuck.Write(queue.PullRequest(from, 1, "*", 0).Encode(nil))
		must(t, err)
	}
	var response wire.Command
	reader, seen := wire.NewReader(stuck), map[int64]bool{}
	for range 60 {
		must(t, reader.Read(&response))
		records, err := record.ParseAll(response.Body)
		must(t, err)
		seen[records[0].QueueOffset()] = bodies(records) == body
	}
	for offset := range int64(60) {
		if !seen[offset] {
			t.Errorf("offset %d did not arrive whole", offset)
		}
	}
}

func heartbeat(clientID, expression string, version int64) client.Request {
	return request(wire.Heartbeat, fmt.Sprintf(`{"clientID":%q,"consumerDataSet":[{"groupName":"g","subscriptionDataSet":[`+
		`{"topic":"t","subString":%q,"codeSet":["224985"],"subVersion":%d,"expressionType":""}]}]}`, clientID, expression, version))
}

func TestGroups(t *testing.T) {
	const version = 1766670000123456789 // Apache's Go client counts in nanoseconds.
	f := newFixture(t, store.Options{})
	f.send("other", "other")
	f.send("中", "wanted")
	list := request(wire.GetConsumerList, "", "consumerGroup", "g")
	push := with(queue.PullRequest(0, 32, "", 0), "consumerGroup", "g", "sysFlag", "0")
	expectMembers := func(want string) {
		notice := <-f.Notices
		if got := string(f.do(list).Body); got != want || notice.Code != wire.NotifyConsumersChanged || string(notice.Field("consumerGroup")) != "g" {
			t.Errorf("got %s after the notice %+v", got, notice)
		}
	}
	f.rejects(list, wire.SystemError, "no members")
	f.rejects(push, wire.NoSubscription, "heartbeat")

	f.do(heartbeat("b", "中", version))
	expectMembers(`{"consumerIdList":["b"]}`)
	if got := outcome(f.pull(push)); got != "0 next 2 of 2: wanted" {
		t.Errorf("the heartbeat's filter gave %q", got)
	}
	newer := with(push, "subVersion", strconv.Itoa(version+1))
	f.pulls(newer, "0 next 2 of 2: other wanted")
	f.rejects(with(newer, "expressionType", "SQL92"), wire.StaleSubscription, "newer")
	_, err := f.dial(f.at.Namesrv).Route(t.Context(), "%RETRY%g")
	must(t, err)

	other := f.dial(f.at.Broker)
	for _, leave := range []func(){
		func() { _, _ = other.Do(t.Context(), request(wire.UnregisterClient, "", "consumerGroup", "g")) },
		other.Close,
	} {
		_, err = other.Do(t.Context(), heartbeat("a", "中", 1))
		must(t, err)
		expectMembers(`{"consumerIdList":["a","b"]}`)
		leave()
		expectMembers(`{"consumerIdList":["b"]}`)
	}
}

func TestConsumerOffsetsSurviveARestart(t *testing.T) {
	f := newFixture(t, store.Options{})
	for range 5 {
		f.send("", "b")
	}
	f.rejects(with(position("new"), "setZeroIfNotFound", "false"), wire.NotFound, "no offset")
	f.do(commit("back", 4))
	f.do(commit("back", 1))
	f.rejects(commit("beyond", 99), wire.BadParameter, "ends at 5")
	f.pull(with(queue.PullRequest(5, 32, "*", 0), "consumerGroup", "pulled", "sysFlag", "5", "commitOffset", "3"))

	// Apache's Go client writes its last offset and closes without waiting.
	socket := f.socket()
	_, err := socket.Write(commit("closed", 2).Encode(nil))
	must(t, errors.Join(err, socket.Close()))
	harness.Eventually(t, "the last offset arrives", func() bool { return f.offset(position("closed")) == 2 })

	f.restart()
	f.send("", "b")
	f.restart()
	for group, want := range map[string]int64{"new": 0, "back": 1, "closed": 2, "pulled": 3, "beyond": 0} {
		if got := f.offset(position(group)); got != want {
			t.Errorf("group %s is at %d, want %d", group, got, want)
		}
	}
}

func TestOffsetsByTimeAndLookUps(t *testing.T) {
	f := newFixture(t, store.Options{Flush: flush.Async, FlushInterval: time.Hour})
	for _, body := range []string{"a", "b", "c"} {
		time.Sleep(3 * time.Millisecond)
		_, err := f.Send(t.Context(), queue, record.AppendLabels(nil, "", []string{"键", body}), []byte(body))
		must(t, err)
	}
	if got := f.offset(queue.Request(wire.GetMaxOffset)); got != 3 || f.offset(queue.Request(wire.GetMinOffset)) != 0 {
		t.Errorf("the queue ends at %d", got)
	}
	records := f.pull(queue.PullRequest(0, 32, "*", 0)).Records
	at := func(i, plus int64) string { return strconv.FormatInt(records[i].StoreTime()+plus, 10) }
	search := func(timestamp, boundary string) int64 {
		return f.offset(with(queue.Request(wire.SearchOffsetByTime), "timestamp", timestamp, "boundaryType", boundary))
	}
	got := []int64{search("0", ""), search(at(1, 0), ""), search(at(1, 1), "LOWER"), search(at(2, 1), ""), search(at(1, 1), "UPPER")}
	if !slices.Equal(got, []int64{0, 1, 2, 3, 1}) || string(f.do(queue.Request(wire.GetEarliestStoreTime)).Field("timestamp")) != at(0, 0) {
		t.Errorf("the searches gave %v", got)
	}

	query := request(wire.QueryMessage, "", "topic", "t", "key", "键", "maxNum", "32", "beginTimestamp", "0", "endTimestamp", "9223372036854775807")
	view := request(wire.ViewMessageByID, "", "offset", strconv.FormatInt(records[1].LogOffset(), 10))
	for want, r := range map[string]client.Request{
		"c b a": query,
		"b a":   with(query, "endTimestamp", at(1, 0)),
		"c":     with(query, "maxNum", "1"),
		"a":     with(query, "key", string(records[0].Properties().Get("UNIQ_KEY")), "_UNIQUE_KEY_QUERY", "true"),
		"b":     view,
	} {
		if found, err := record.ParseAll(f.do(r).Body); err != nil || bodies(found) != want {
			t.Errorf("%v: got %q, %v", r.Fields, bodies(found), err)
		}
	}
	f.rejects(with(query, "key", "absent"), wire.NotFound, "no message")
	for _, offset := range []int64{-1, 0, records[1].LogOffset() + 1, 1 << 60} {
		f.rejects(with(view, "offset", strconv.FormatInt(offset, 10)), wire.SystemError, "no message")
	}
}
