package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

const accounts = `accounts:
- {accessKey: root, secretKey: root-hunter2, admin: true}
- {accessKey: writer, secretKey: writer-hunter2, topicPerms: [t=PUB]}
- {accessKey: reader, secretKey: reader-hunter2, topicPerms: [t=SUB], groupPerms: [g=SUB]}
- {accessKey: other, secretKey: other-hunter2, defaultTopicPerm: PUB|SUB, defaultGroupPerm: SUB, topicPerms: [t=DENY], groupPerms: [g=DENY]}
- {accessKey: clerk, secretKey: clerk-hunter2, admin: true, topicPerms: [t=DENY]}
`

func user(t *testing.T, name string) identity.Source {
	return identity.Source{User: name, SecretFile: harness.WriteFile(t, name+"-hunter2\r\n")}
}

func withCertificates(source identity.Source, c harness.Certificates) identity.Source {
	source.CA, source.Cert, source.Key = c.CA, c.Cert, c.Key
	return source
}

func load(t *testing.T, source identity.Source) *identity.Identity {
	id, err := identity.Load(source)
	must(t, err)
	return id
}

func withACL(f *fixture) {
	f.config.ACL, f.config.Identity = harness.WriteFile(f.t, accounts), user(f.t, "root")
	f.id = load(f.t, f.config.Identity)
}

func withMutualTLS(c harness.Certificates) func(*fixture) {
	return func(f *fixture) {
		f.config.Identity, f.config.TLSClientAuth = withCertificates(f.config.Identity, c), true
		f.id = load(f.t, f.config.Identity)
	}
}

// as is the same node, seen by somebody else.
func (f *fixture) as(source identity.Source) *fixture {
	other := &fixture{t: f.t, at: f.at, id: load(f.t, source)}
	other.Conn = other.dial(f.at.Broker)
	return other
}

func TestEveryRequestNeedsAUser(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withACL)
	impostor := user(t, "writer")
	impostor.User = "root"
	for words, source := range map[string]identity.Source{"no AccessKey": {}, "is unknown": user(t, "nobody"), "is wrong": impostor} {
		outsider := f.as(source)
		for range 2 {
			for code := range 500 {
				if code != wire.QueryConsumerOffset { // Old clients must not get an error for it.
					outsider.rejects(request(code, "", "topic", "t"), wire.NoPermission, words)
				}
			}
			outsider.Conn = outsider.dial(f.at.Namesrv)
		}
	}
	f.rejects(request(9999, ""), wire.NoPermission, "denied to everybody")
	if f.log.has("hunter2") {
		t.Error("a secret is in the log")
	}
	if config := f.do(request(wire.GetBrokerConfig, "")).Body; strings.Contains(string(config)+f.getAs(f.id, "/metrics"), "hunter2") {
		t.Error("a secret is in a response")
	}
}

func TestASignatureCoversTheFieldsAndTheBody(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withACL)
	anybody, signed := f.as(identity.Source{}), queue.SendRequest(nil, []byte("signed")).Signed(f.id.Credentials())
	anybody.rejects(with(signed, "e", "1"), wire.NoPermission, "is wrong")
	anybody.do(signed)
	signed.Body = []byte("changed")
	anybody.rejects(signed, wire.NoPermission, "is wrong")
	f.holds(queue, "signed")
}

func TestUsersAreLimitedToTheirRights(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withACL)
	at, half := handleOf(f.sendWith(queue, "b", "KEYS=k")), f.sendWith(queue, "half", "TRAN_MSG=true PGROUP=p")
	send, pull := queue.SendRequest(nil, []byte("b")), with(queue.PullRequest(0, 1, "*", 0), "consumerGroup", "g")
	lite := pull
	lite.Code = wire.LitePullMessage
	direct := request(wire.ConsumeDirectly, "", "consumerGroup", "g", "clientId", "c", "msgId", f.send("", "b").ID)
	f.as(user(t, "clerk")).rejects(direct, wire.NoPermission, "needs SUB on the topic")
	users := map[string]*fixture{}
	for _, name := range []string{"writer", "reader", "other"} {
		users[name] = f.as(user(t, name))
	}
	for _, c := range []struct {
		request client.Request
		allowed string
	}{
		{send, "writer"},
		{batchRequest(batchEntry(0, "x", "")), "writer"},
		{with(send, "b", "u"), "other"},
		{with(send, "b", "u", "topic", "t"), "writer"}, // The last name is the one that is checked, and used.
		{with(send, "b", "%RETRY%g"), "reader"},
		{with(send, "b", "%DLQ%g"), ""},
		{verdict(half, 0), "writer"},
		{pull, "reader"},
		{lite, "reader"},
		{with(pull, "consumerGroup", "h"), ""},
		{with(pull, "consumerGroup", "h", "topic", "%RETRY%g"), ""},
		{with(pull, "consumerGroup", "h", "topic", "TRANS_CHECK_MAX_TIME_TOPIC"), ""},
		{commit("g", 1), "reader"},
		{heartbeat("id", "*", 1), "reader"},
		{request(wire.LockQueues, `{"consumerGroup":"g","clientId":"c","mqSet":[{"topic":"t"}]}`), "reader"},
		{request(wire.QueryMessage, "", "topic", "t", "key", "k"), "reader"},
		{request(wire.ViewMessageByID, "", "topic", "u", "offset", at), "reader"},
		{request(wire.SendMessageBack, "", "group", "h", "originTopic", "u", "offset", at, "delayLevel", "0"), ""},
		{request(wire.SendMessageBack, "", "group", "g", "offset", at, "delayLevel", "0"), "reader"},
		{queue.Request(wire.GetMaxOffset), "writer reader"},
		{request(wire.DeleteTopic, "", "topic", "u"), ""},
		{request(wire.GetBrokerConfig, ""), ""},
		{with(queue.Request(wire.QueryConsumeQueue), "index", "0", "count", "1"), "reader"},
		{with(queue.Request(wire.QueryConsumeQueue), "index", "0", "count", "1", "consumerGroup", "h"), ""},
		{request(wire.CreateTopics, `{"topicConfigList":[{"topicName":"u"}]}`), ""},
		{request(wire.PutGroups, `{"groupConfigList":[{"groupName":"g"}]}`), ""},
		{request(wire.GetAllConsumeStats, ""), ""},
		{request(wire.DeleteExpiredLog, ""), ""},
	} {
		for name, u := range users {
			if strings.Contains(c.allowed, name) {
				u.do(c.request)
			} else {
				u.rejects(c.request, wire.NoPermission, `user "`+name+`" needs`)
			}
		}
	}
}

func TestSIGHUPReloadsUsersAndCertificates(t *testing.T) {
	old, renewed := harness.NewCertificates(t), harness.NewCertificates(t)
	f := newFixture(t, store.Options{}, withACL, withMutualTLS(old))
	writer := f.as(withCertificates(user(t, "writer"), old))
	reload := func(acl, logged string) {
		must(t, os.WriteFile(f.config.ACL, []byte(acl), 0o600))
		must(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
		harness.Eventually(t, "the node logs "+logged, func() bool { return f.log.has(logged) })
	}
	unchanged := old
	for _, path := range []*string{&unchanged.CA, &unchanged.Cert, &unchanged.Key} {
		must(t, os.Link(*path, *path+".old"))
		*path += ".old"
	}
	for from, to := range map[string]string{renewed.CA: old.CA, renewed.Cert: old.Cert, renewed.Key: old.Key} {
		must(t, os.Remove(to))
		must(t, os.Link(from, to))
	}
	reload(accounts+"- secretKey hunter2\n", "cannot reload the users")
	writer.send("", "b")
	f.as(withCertificates(user(t, "writer"), unchanged)).send("", "b")
	if !f.log.has("line 7") || f.log.has("hunter2") {
		t.Error("the log must name the bad line, and not repeat it")
	}
	reload(strings.Replace(accounts, "t=PUB", "t=DENY", 1), "reloaded the users")
	f.as(withCertificates(user(t, "root"), renewed)).send("", "b")
	writer.rejects(queue.SendRequest(nil, []byte("b")), wire.NoPermission, "needs PUB")
}

func TestTLSAdmitsOnlyTheAuthoritysClients(t *testing.T) {
	t.Parallel()
	ours, theirs := harness.NewCertificates(t), harness.NewCertificates(t)
	f := newFixture(t, store.Options{}, withMutualTLS(ours))
	large := strings.Repeat("x", 3<<20)
	f.send("", large)
	f.holds(queue, large)
	for words, source := range map[string]identity.Source{
		"give --tls-ca":        {},
		"certificate required": {CA: ours.CA},
		"unknown certificate":  {CA: ours.CA, Cert: theirs.Cert, Key: theirs.Key},
		"unknown authority":    withCertificates(identity.Source{}, theirs),
	} {
		for _, address := range []string{f.at.Broker.String(), f.at.Namesrv.String()} {
			conn, err := client.DialAs(t.Context(), load(t, source), address)
			if err == nil {
				_, err = conn.RoundTrip(t.Context(), request(wire.GetRoute, ""))
				conn.Close()
			}
			if err == nil || !strings.Contains(err.Error(), words) {
				t.Errorf("got %v, want %q", err, words)
			}
		}
	}
	f.config.TLSMode = identity.Permissive
	f.restart()
	f.as(identity.Source{}).send("", "plain")
	f.send("", "secured")
}

func TestReplicasProveWhoTheyAre(t *testing.T) {
	t.Parallel()
	certificates := harness.NewCertificates(t)
	master := newFixture(t, store.Options{}, withACL, withMutualTLS(certificates))
	master.become(node.SyncMaster, nil)
	impostor := user(t, "writer")
	impostor.User = "root"
	for i, source := range []identity.Source{{}, user(t, "writer"), impostor} {
		if _, err := replica.AskStatus(t.Context(), load(t, withCertificates(source, certificates)), master.config.ReplicaListen); err == nil || !strings.Contains(err.Error(), "admin") {
			t.Errorf("outsider %d got %v", i, err)
		}
	}
	if _, err := replica.AskStatus(t.Context(), load(t, user(t, "root")), master.config.ReplicaListen); err == nil {
		t.Error("an admin was heard without TLS")
	}
	slave := newSlave(master, store.Options{}, withACL, withMutualTLS(certificates))
	master.awaitSlave()
	master.send("", "both")
	slave.redial()
	slave.await(queue, 1)
	master.shows(`uringmq_replica_in_sync{.*replica="127.0.0.1:\d+"} 1`, `uringmq_replica_lag_bytes{.*} \d+`, `uringmq_refusals_total{.*cause="acl"} 3`)
}

func TestOnlyAnAdminRegistersABroker(t *testing.T) {
	t.Parallel()
	certificates := harness.NewCertificates(t)
	names := newFixture(t, store.Options{}, withACL, withMutualTLS(certificates))
	join := func(name string) *fixture {
		return newFixture(t, store.Options{}, func(f *fixture) {
			f.config.BrokerName, f.config.NamesrvListen, f.config.Namesrvs = name, "", []string{names.at.Namesrv.String()}
			f.config.Identity = user(t, name)
		}, withMutualTLS(certificates))
	}
	outsider, conn := join("writer"), names.dial(names.at.Namesrv)
	harness.Eventually(t, "the outsider hears why", func() bool { return outsider.log.has("needs admin") })
	join("root")
	harness.Eventually(t, "the route has the admin's broker, and not the outsider's", func() bool {
		shares, err := conn.Route(t.Context(), "t")
		return err == nil && len(shares) == 2 && shares[1].Broker == "root"
	})
}
