package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

// A consoleUser calls the console's API as its page does.
type consoleUser struct {
	f     *fixture
	token string
}

// console signs a user in, unless the name is empty.
func (f *fixture) console(name string) consoleUser {
	var login struct{ Token string }
	if name != "" {
		response := f.getAs(load(f.t, user(f.t, name)), "/console/api/login")
		must(f.t, json.Unmarshal([]byte(strings.TrimPrefix(response, "200 ")), &login))
	}
	return consoleUser{f, login.Token}
}

// get returns the status and the body.
func (u consoleUser) get(path string) string {
	request, err := http.NewRequest(http.MethodGet, "http://"+u.f.at.HTTP.String()+"/console/api/"+path, nil)
	must(u.f.t, err)
	request.Header.Set("Authorization", "Bearer "+u.token)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	must(u.f.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	must(u.f.t, err)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

// sees waits until a response has each of the words, since the tables are up to a second old.
func (u consoleUser) sees(path string, words ...string) {
	u.f.t.Helper()
	var last string
	defer func() {
		if u.f.t.Failed() {
			u.f.t.Logf("%s is %s", path, last)
		}
	}()
	for _, w := range words {
		harness.Eventually(u.f.t, path+" has "+w, func() bool {
			last = u.get(path)
			return strings.Contains(last, w)
		})
	}
}

// lists checks the names in a table's rows, and its total.
func (u consoleUser) lists(path, want string) {
	u.f.t.Helper()
	var page struct {
		Rows  []struct{ Name, Group, Topic string }
		Total int
	}
	must(u.f.t, json.Unmarshal([]byte(strings.TrimPrefix(u.get(path), "200 ")), &page))
	var got strings.Builder
	for _, row := range page.Rows {
		fmt.Fprint(&got, row.Name+row.Group, strings.TrimSuffix("/"+row.Topic, "/"), " ")
	}
	if fmt.Fprint(&got, "of ", page.Total); got.String() != want {
		u.f.t.Errorf("%s lists %q, want %q", path, &got, want)
	}
}

// consumerOf is the heartbeat of a clustering consumer, with pairs of topic and tag expression.
func consumerOf(group, clientID string, pairs ...string) client.Request {
	var subscriptions []map[string]string
	for i := 0; i < len(pairs); i += 2 {
		subscriptions = append(subscriptions, map[string]string{"topic": pairs[i], "subString": pairs[i+1], "expressionType": "TAG"})
	}
	list, _ := json.Marshal(subscriptions) // They are strings.
	return request(wire.Heartbeat, fmt.Sprintf(`{"clientID":%q,"consumerDataSet":[{"groupName":%q,"messageModel":"CLUSTERING","subscriptionDataSet":%s}]}`, clientID, group, list))
}

func TestTheConsoleShowsTopicsGroupsAndLag(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	for i, name := range []string{"Orders", "audit", "orders-eu"} {
		must(t, f.CreateTopic(t.Context(), name, i+1))
	}
	f.sendMany(5, "b")
	f.do(consumerOf("g", "one", "t", "a"))
	f.producer("", "").do(consumerOf("g", "two", "t", "b\u202e"))
	f.do(commit("g", 1))
	f.pull(with(queue.PullRequest(1, 3, "*", 0), "consumerGroup", "g"))
	f.do(commit("gone", 2))
	f.sendWith(client.Queue{Topic: record.DeadLetterPrefix + "g"}, "dead", "")
	u := f.console("")

	u.sees("lags", `"group":"g","topic":"t"`, `"lag":4,"in_flight":3`, `"conflict":true`)
	u.lists("topics", "Orders audit orders-eu t of 4")
	u.lists("topics?show=all&filter=%25", "%DLQ%g %RETRY%g of 2")
	u.lists("topics?filter=+ORDERS&sort=-queues", "orders-eu Orders of 2")
	u.lists("topics?sort=-messages&offset=1&limit=2", "Orders audit of 4")
	u.lists("topics?offset=9", "of 4")
	u.lists("lags?sort=lag", "gone/t g/t of 2")
	u.lists("lags?group=gone", "gone/t of 1")
	u.lists("groups?show=abandoned", "gone of 1")
	u.lists("groups?show=dead_letters", "g of 1")
	u.sees("topic?topic=t", `"queues":4,"messages":5`)
	u.sees("queues?topic=t&group=g&limit=2", `"end":5,"progress":{"committed":1,"in_flight":3,"lag":4}},{"id":1,"oldest":0,"end":0}],"offset":0,"total":4`)
	u.sees("filters?group=g", `"expression":"a","members":1,"conflict":true`, `"b\\u202e"`)
	u.sees("members?group=g&offset=1", `"id":"two"`, `"b\\u202e"`, `"total":2`)
	u.sees("overview", `"totals":{"topics":4,"groups":2,"lag":7,"problems":{"abandoned":1,"conflict":1,"dead_letters":1}}`, `"commit":{"p50":`, `"resident":`)
	harness.Eventually(t, "a sample has a rate", func() bool {
		f.send("", "b")
		return strings.Count(u.get("overview"), `"stored":{"messages":`) > strings.Count(u.get("overview"), `"stored":{"messages":0,`)
	})
	for path, want := range map[string]string{
		"topics?sort=size": "400 ", "topics?limit=201": "400 ", "queues?topic=t&offset=-1": "400 ", "overview?after=x": "400 ", "topic?topic=a.b": "400 ",
		"topic?topic=none": "404 ", "group?group=none": "404 ", "messages?topic=t": "400 ", "messages?topic=none&key=k": "404 ",
	} {
		if got := u.get(path); !strings.HasPrefix(got, want+`{"error":`) {
			t.Errorf("%s is %s", path, got)
		}
	}
	if page, other := f.get("/"), f.get("/other"); !strings.HasPrefix(page, "200 <!doctype html>") || !strings.HasPrefix(other, "404") {
		t.Errorf("got %.40q and %.40q", page, other)
	}
}

func TestTheConsoleFindsAndExplainsMessages(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	f.do(consumerOf("g", "one", "t", "wanted"))
	sent := f.sendWith(queue, "first\x1b", "KEYS=k TAGS=un\u202ewanted UNIQ_KEY=U1 note=\a")
	f.sendWith(queue, "later", "KEYS=timer TIMER_DELAY_SEC=3600")
	f.sendWith(queue, "undecided", "KEYS=half TRAN_MSG=true PGROUP=p")
	u := f.console("")
	for _, query := range []string{"topic=t&key=k", "topic=+t&key=U1+", "topic=t&key=" + sent.ID, "key=" + strings.ToLower(sent.ID)} {
		u.sees("messages?"+query, `"text":"first\\u001b"`, `"group":"g","state":"filtered"`, `["note","\\u0007"]`)
		if got := u.get("messages?" + query); strings.Contains(got, "\u202e") {
			t.Errorf("a control character is left in %s", got)
		}
	}
	u.sees("messages?topic=t&key=timer", `"state":"not_due"`, `"text":"later"`)
	u.sees("messages?topic=t&key=half", `"state":"undecided"`, `"text":"undecided"`)
	u.sees("messages?topic=t&key=none", `"messages":[]`)
	u.sees("messages?key=k", "400 ", "give the topic")
}

func TestTheConsoleShowsAUserOnlyWhatItMayRead(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withAccounts(idleAccount, scraperAccount))
	hidden := client.Queue{Topic: "hidden-topic"}
	f.sendWith(queue, "plain body", "KEYS=k")
	sent := f.sendWith(hidden, "hidden body", "KEYS=k")
	f.sendWith(hidden, "hidden body", "")
	f.do(consumerOf("g", "one", "t", "*", hidden.Topic, "hidden-tag"))
	f.producer("", "").do(consumerOf("g", "two", "t", "*"))
	f.do(consumerOf("hidden-group", "one", "t", "*"))
	for _, group := range []string{"g", "hidden-group"} {
		f.do(commit(group, 0))
		f.do(with(commit(group, 0), "topic", hidden.Topic))
	}
	const allLags = "g/hidden-topic g/t hidden-group/hidden-topic hidden-group/t of 4"
	for name, want := range map[string][3]string{
		"root":    {"hidden-topic t of 2", "g hidden-group of 2", allLags},
		"scraper": {"hidden-topic t of 2", "g hidden-group of 2", allLags},
		"reader":  {"t of 1", "g of 1", "g/t of 1"},
		"writer":  {"t of 1", "of 0", "of 0"},
		"other":   {"hidden-topic of 1", "hidden-group of 1", "hidden-group/hidden-topic of 1"},
		"idle":    {"of 0", "of 0", "of 0"},
	} {
		for i, path := range []string{"topics", "groups", "lags"} {
			f.console(name).lists(path, want[i])
		}
	}

	reader := f.console("reader")
	reader.sees("groups", `"dead_letters":null,"lag":1,"rate":0,"conflict":false`)
	reader.sees("topics", `"groups":1,"lag":1`)
	reader.sees("messages?topic=t&key=k", "plain body", `"group":"g"`)
	for _, path := range []string{
		"node", "topics?show=all", "topics?filter=hidden", "groups", "lags?topic=hidden-topic", "topic?topic=t", "group?group=g", "members?group=g", "filters?group=g",
		"messages?topic=t&key=k", "messages?topic=t&key=" + sent.ID, "messages?key=" + sent.ID,
	} {
		if got := reader.get(path); strings.Contains(got, "hidden") || strings.Contains(got, `"conflict":true`) {
			t.Errorf("%s is %s", path, got)
		}
	}
	// What exists and is forbidden looks like what does not exist.
	for path, name := range map[string]string{
		"topic?topic=": hidden.Topic, "queues?topic=": hidden.Topic, "messages?key=k&topic=": hidden.Topic, "messages?key=": sent.ID,
		"group?group=": "hidden-group", "members?group=": "hidden-group", "filters?group=": "hidden-group", "queues?topic=t&group=": "hidden-group",
	} {
		if got, absent := reader.get(path+name), reader.get(path+"absent"); got[0] != '4' || strings.ReplaceAll(got, name, "absent") != absent {
			t.Errorf("%s is %s, and otherwise %s", path, got, absent)
		}
	}
	for name, paths := range map[string][]string{
		"reader": {"overview", "replicas"}, "writer": {"messages?topic=t&key=k"}, "clerk": {"messages?topic=t&key=k"},
		"scraper": {"messages?topic=t&key=k", "members?group=g", "filters?group=g"},
	} {
		for _, path := range paths {
			if got := f.console(name).get(path); !strings.HasPrefix(got, "403 ") {
				t.Errorf("%s got %s for %s", name, got, path)
			}
		}
	}
	f.console("scraper").sees("queues?group=g&topic="+url.QueryEscape(hidden.Topic), `"lag":2`)
}

func TestTheConsoleNeedsTLSAsTheMetricsDo(t *testing.T) {
	t.Parallel()
	certificates := harness.NewCertificates(t)
	f := newFixture(t, store.Options{}, withMutualTLS(certificates))
	for _, path := range []string{"/", "/console/api/topics"} {
		for want, id := range map[string]*identity.Identity{
			"403 use https://": load(t, identity.Source{}), "403 show a certificate": load(t, identity.Source{CA: certificates.CA}), "200 ": f.id,
		} {
			if got := f.getAs(id, path); !strings.HasPrefix(got, want) {
				t.Errorf("%s is %.80q, want %q", path, got, want)
			}
		}
	}
}

func TestTheConsoleSaysThatSendsAreRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, func(f *fixture) { f.config.Permission = 4 })
	f.console("").sees("overview", "The broker refuses sends")
}

func TestTheConsoleShowsReplicas(t *testing.T) {
	t.Parallel()
	master := newFixture(t, store.Options{})
	master.console("").sees("replicas", `"role":""`)
	master.become(node.SyncMaster, nil)
	slave := newSlave(master, store.Options{})
	master.console("").sees("replicas", `"role":"sync-master"`, `"leader":false,"in_sync":true,"connected":true,"lag_bytes":0`)
	slave.console("").sees("replicas", `"role":"slave","master":"`+master.config.ReplicaListen)
	slave.console("").sees("topics", `"name":"t"`)
	slave.Close()
	must(t, slave.stop())
	master.console("").sees("overview", "is not connected")
}
