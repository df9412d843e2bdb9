package main

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/tools/admin"
)

func joinGroup(ts *testscript.TestScript, _ bool, args []string) {
	conn, err := client.Dial(context.Background(), ts.Getenv("BROKER"))
	ts.Check(err)
	ts.Defer(conn.Close)
	_, err = conn.Do(context.Background(), client.Request{Header: wire.Header{Code: wire.Heartbeat}, Body: fmt.Appendf(nil,
		`{"clientID":"c","consumerDataSet":[{"groupName":%q,"subscriptionDataSet":[{"topic":%q,"subString":"*"}]}]}`, args[0], args[1])})
	ts.Check(err)
}

func TestResetTargets(t *testing.T) {
	now := time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	ago := func(d time.Duration) admin.Target { return admin.At(now.Add(-d)) }
	for text, want := range map[string]admin.Target{
		"first": admin.First, " LAST": admin.Last, "90m": ago(90 * time.Minute), "2h ago": ago(2 * time.Hour), "3d": ago(72 * time.Hour),
		"2026-01-31T12:00:00+01:00": ago(time.Hour), "1769860799999": ago(time.Millisecond),
		"1969-12-31T23:59:59.999Z": admin.First, // as -1, it would mean the end
	} {
		if got, err := parseTarget(text, now); got != want || err != nil {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "0", "0d", "17", "-2h", "ago", "2026-01-31", "2026-01-31T12:00:01Z"} {
		if got, err := parseTarget(text, now); err == nil {
			t.Errorf("%q was taken as %d", text, got)
		}
	}
}
