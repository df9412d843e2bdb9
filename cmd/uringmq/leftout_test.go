package main

import (
	"os/exec"
	"regexp"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/test/harness"
)

func TestCommandsSayWhichBrokerDoesNotRespond(t *testing.T) {
	t.Parallel()
	namesrv := start(t, exec.Command("uringmq", "namesrv", "--listen", "127.0.0.1:0")).Namesrv
	a := dial(t, start(t, serveCommandOn(t.TempDir(), "--namesrv", namesrv, "--broker-name", "a")).Broker)
	b := dial(t, start(t, serveCommandOn(t.TempDir(), "--namesrv", namesrv, "--broker-name", "b", "--advertise", harness.ReserveAddress(t))).Broker)
	must(t, a.CreateTopic(t.Context(), orders.Topic, 1))
	must(t, b.CreateTopic(t.Context(), orders.Topic, 1))
	_, err := a.Send(t.Context(), orders, record.AppendLabels(nil, "", []string{"k"}), []byte("m"))
	must(t, err)
	names := dial(t, namesrv)
	harness.Eventually(t, "both brokers are in the route", func() bool {
		shares, _ := names.Route(t.Context(), orders.Topic)
		return len(shares) == 2
	})

	says := func(wantOK bool, pattern string, args ...string) {
		t.Helper()
		if out, errOut, ok := runAt(t, namesrv, args...); ok != wantOK || !regexp.MustCompile("(?s)"+pattern).MatchString(out+errOut) {
			t.Errorf("%v (status 0: %v) does not say %q:\n%s%s", args, ok, pattern, out, errOut)
		}
	}
	says(true, `on a, keys k: stored.*on b: unanswered`, "explain", orders.Topic, "k")
	says(false, `"broker":"b","state":"unanswered".*may be on broker "b"`, "explain", orders.Topic, "other", "--json")
	says(false, `"brokers":\["a"\].*broker "b" is left out`, "topic", "list", "--json")
	says(false, `without broker "b", found no message`, "find", "other")
	says(false, `without broker "b", there are no groups`, "lag")
	says(false, `nothing has changed`, "topic", "delete", orders.Topic, "--yes")
}
