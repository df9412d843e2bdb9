package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

// withAccounts is withACL with more accounts.
func withAccounts(lines ...string) func(*fixture) {
	return func(f *fixture) {
		withACL(f)
		f.config.ACL = harness.WriteFile(f.t, accounts+strings.Join(lines, "\n"))
	}
}

const (
	idleAccount    = "- {accessKey: idle, secretKey: idle-hunter2}"
	scraperAccount = "- {accessKey: scraper, secretKey: scraper-hunter2, metrics: true}"
)

func TestTheNameServerNamesOnlyAUsersOwnTopics(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withAccounts(idleAccount))
	must(t, f.CreateTopic(t.Context(), "u", 1))
	f.do(heartbeat("id", "*", 1))
	names := f.dial(f.at.Namesrv)
	all := []string{"%RETRY%g", "t", "u"}
	harness.Eventually(t, "the retry topic has a route", func() bool {
		_, err := names.Route(t.Context(), all[0])
		return err == nil
	})
	for name, want := range map[string][]string{"idle": nil, "writer": {"t"}, "reader": {"%RETRY%g", "t"}, "other": {"u"}, "clerk": all} {
		u := f.as(user(t, name))
		u.Conn = u.dial(f.at.Namesrv)
		for _, code := range []int{wire.GetTopicList, wire.GetClusterTopics} {
			var list wire.TopicList
			must(t, json.Unmarshal(u.do(request(code, "", "cluster", node.DefaultCluster)).Body, &list))
			if got := slices.DeleteFunc(list.Topics, func(topic string) bool { return !slices.Contains(all, topic) }); !slices.Equal(got, want) {
				t.Errorf("request %d named %q to %s", code, got, name)
			}
		}
		for _, topic := range all {
			if _, err := u.Route(t.Context(), topic); client.HasCode(err, wire.NoPermission) == slices.Contains(want, topic) {
				t.Errorf("%s asked for the route of %s, and got %v", name, topic, err)
			}
		}
	}
	idle := f.as(user(t, "idle"))
	idle.Conn = idle.dial(f.at.Namesrv)
	idle.rejects(request(wire.GetRoute, "", "topic", "missing"), wire.NoPermission, "needs PUB or SUB")
	idle.rejects(request(wire.GetKV, "", "namespace", "ORDER_TOPIC_CONFIG", "key", "t"), wire.NoPermission, "needs admin")
	idle.do(request(wire.GetRoute, "", "topic", wire.AutoCreateTopic))
	idle.do(request(wire.GetRoute, "", "topic", node.DefaultCluster+"_REPLY_TOPIC"))
}

func TestATopicsConsumerDoesNotLearnItsOtherGroups(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withAccounts("- {accessKey: viewer, secretKey: viewer-hunter2, defaultTopicPerm: SUB, defaultGroupPerm: SUB}"))
	f.do(commit("hidden", 0))
	f.as(user(t, "reader")).rejects(request(wire.GetTopicConsumers, "", "topic", "t"), wire.NoPermission, "every group")
	f.as(user(t, "other")).rejects(request(wire.GetTopicConsumers, "", "topic", "u"), wire.NoPermission, "every group")
	if groups := f.as(user(t, "viewer")).do(request(wire.GetTopicConsumers, "", "topic", "t")).Body; !strings.Contains(string(groups), "hidden") {
		t.Errorf("a user with SUB on every group got %s", groups)
	}
}

// servesPage checks the status of a page, and that only a 200 names the broker.
func (f *fixture) servesPage(source identity.Source, path, status string) {
	f.t.Helper()
	if page := f.getAs(load(f.t, source), path); !strings.HasPrefix(page, status) || status != "200" && strings.Contains(page, node.DefaultBrokerName) {
		f.t.Errorf("%s gave %+v %.100q, want %s", path, source, page, status)
	}
}

func TestMetricsAndProfilesNeedRightsAndProbesDoNot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withAccounts(scraperAccount), func(f *fixture) { f.config.Profiles = true })
	impostor := user(t, "writer")
	impostor.User = "root"
	for _, c := range []struct {
		source           identity.Source
		metrics, profile string
	}{
		{identity.Source{}, "401", "401"},
		{impostor, "401", "401"},
		{user(t, "nobody"), "401", "401"},
		{user(t, "reader"), "403", "403"},
		{user(t, "scraper"), "200", "403"},
		{user(t, "root"), "200", "200"},
	} {
		f.servesPage(c.source, "/metrics", c.metrics)
		f.servesPage(c.source, "/debug/pprof/", c.profile)
		f.servesPage(c.source, "/debug/pprof/heap", c.profile)
		f.servesPage(c.source, "/readyz", "200")
		f.servesPage(c.source, "/healthz", "200")
	}
	f.as(user(t, "scraper")).rejects(queue.SendRequest(nil, []byte("b")), wire.NoPermission, "needs PUB")
	if f.log.has("hunter2") {
		t.Error("a secret is in the log")
	}
}

func TestMetricsNeedTheCertificateThatTheBrokerNeeds(t *testing.T) {
	t.Parallel()
	c := harness.NewCertificates(t)
	f := newFixture(t, store.Options{}, withMutualTLS(c))
	for _, source := range []identity.Source{{}, {CA: c.CA}} {
		f.servesPage(source, "/metrics", "403")
		f.servesPage(source, "/readyz", "200")
	}
	f.servesPage(withCertificates(identity.Source{}, c), "/metrics", "200")
	withACL(f)
	withMutualTLS(c)(f)
	f.restart()
	f.servesPage(withCertificates(identity.Source{}, c), "/metrics", "401")
	f.servesPage(user(t, "root"), "/metrics", "403")
	f.servesPage(withCertificates(user(t, "root"), c), "/metrics", "200")
}

func TestAFailingProbeTellsOnlyAnAdminItsCause(t *testing.T) {
	f, device := simulated(t)
	withACL(f)
	f.restart()
	onBatch(device, func() error { return syscall.EIO })
	f.rejects(queue.SendRequest(nil, []byte("doomed")), wire.Unavailable, "input/output error")
	device.SetFaults(simdisk.Faults{})
	if outsider, admin := f.get("/healthz"), f.getAs(f.id, "/healthz"); outsider != "503 not ok\n" || !strings.Contains(admin, "input/output error") {
		t.Errorf("an anonymous caller got %q, and an admin %q", outsider, admin)
	}
}

func TestOnlyAUserWhoMayReadEverythingStaysAReplica(t *testing.T) {
	master := newFixture(t, store.Options{}, withAccounts("- {accessKey: copier, secretKey: copier-hunter2, admin: true}"))
	master.become(node.AsyncMaster, nil)
	if _, err := replica.AskStatus(t.Context(), load(t, user(t, "clerk")), master.config.ReplicaListen); err == nil {
		t.Error("an admin who is denied a topic may copy the log")
	}
	newSlave(master, store.Options{}, func(f *fixture) { f.config.Identity = user(t, "copier") })
	hasSlave := func() bool {
		status, err := replica.AskStatus(t.Context(), master.id, master.config.ReplicaListen)
		must(t, err)
		return slices.ContainsFunc(status.Nodes, func(n replica.NodeStatus) bool { return !n.Leader && n.Connected })
	}
	harness.Eventually(t, "the slave is connected", hasSlave)
	must(t, os.WriteFile(master.config.ACL, []byte(accounts), 0o600))
	must(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	harness.Eventually(t, "the slave whose user was removed is cut off", func() bool { return !hasSlave() })
}
