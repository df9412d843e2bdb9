package groups

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker/quota"
)

type listener struct{ notices int }

func (l *listener) GroupChanged(string) { l.notices++ }

func TestMembersHearOnlyOfRealChanges(t *testing.T) {
	r, first, second, now := NewConsumers[*listener](), &listener{}, &listener{}, time.Now()
	join := func(m *listener, id string, subscriptions ...Subscription) func() {
		return func() {
			_, _ = r.Join(Member[*listener]{Conn: m, ID: id, Seen: now}, Declaration{Group: "g", Subscriptions: subscriptions})
		}
	}
	old, newer := Subscription{Topic: "t", Expression: "old", Version: 1}, Subscription{Topic: "t", Expression: "new", Version: 2}
	for _, step := range []struct {
		name       string
		do         func()
		notices    int
		ids        []string
		expression string
	}{
		{"first heartbeat", join(first, "b", old), 1, []string{"b"}, "old"},
		{"the same again", join(first, "b", old), 1, []string{"b"}, "old"},
		{"a newer expression", join(first, "b", newer), 1, []string{"b"}, "new"},
		{"a second member with the older one", join(second, "a", old), 2, []string{"a", "b"}, "new"},
		{"the first with a lower version, as after a step of its clock", join(first, "b", old), 2, []string{"a", "b"}, "old"},
		{"and back", join(first, "b", newer), 2, []string{"a", "b"}, "new"},
		{"another topic", join(second, "a", old, Subscription{Topic: "u"}), 3, []string{"a", "b"}, "new"},
		{"the second leaves", func() { r.LeaveAll(second) }, 4, []string{"b"}, "new"},
		{"the first reconnects", join(second, "b", newer), 5, []string{"b"}, "new"},
		{"both fall silent", func() { r.Leave(first, "g"); r.Expire(now.Add(memberTimeout + time.Second)) }, 5, nil, ""},
	} {
		step.do()
		m, _ := r.Membership(first, "g", "t")
		s := m.Subscription
		if first.notices != step.notices || !slices.Equal(r.ClientIDs("g"), step.ids) || s.Expression != step.expression {
			t.Fatalf("%s: %d notices, members %v, expression %q", step.name, first.notices, r.ClientIDs("g"), s.Expression)
		}
	}
}

func TestARefusedHeartbeatStillKeepsItsMember(t *testing.T) {
	r, m, now := NewConsumers[*listener](), &listener{}, time.Now()
	r.Memory = quota.New("members", 1)
	if _, err := r.Join(Member[*listener]{Conn: m, ID: "a", Seen: now}, Declaration{Group: "g"}); err != nil {
		t.Fatal(err)
	}
	large := Declaration{Group: "g", Subscriptions: []Subscription{{Topic: "t", Expression: strings.Repeat("x", ownMemory)}}}
	_, err := r.Join(Member[*listener]{Conn: m, ID: "a", Seen: now.Add(memberTimeout)}, large)
	r.Expire(now.Add(memberTimeout + time.Second))
	if err == nil || len(r.ClientIDs("g")) != 1 {
		t.Errorf("got %v, and the members %v", err, r.ClientIDs("g"))
	}
}

func TestTagExpressions(t *testing.T) {
	for expression, want := range map[string][]string{"": nil, " * ": nil, "a": {"a"}, " a ||中|| ": {"a", "中"}, "\u3000a": {"\u3000a"}} {
		if got, err := (&Subscription{Expression: expression}).Tags(); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v", expression, got, err)
		}
	}
	for _, s := range []Subscription{{Expression: "||"}, {Expression: "a > 1", Type: "SQL92"}, {ClassFilter: true}} {
		if _, err := s.Tags(); err == nil {
			t.Errorf("%+v was accepted", s)
		}
	}
}
