package failover

import (
	"regexp"
	"strings"
	"testing"
)

func TestTheCheckerFindsEachViolation(t *testing.T) {
	type messages = []message
	at := func(offset int64, body string) message { return newMessage(0, offset, body) }
	a, b, elsewhere := at(0, "a"), at(1, "b"), newMessage(1, 0, "c")
	for name, c := range map[string]struct {
		acked, seen, stored messages
		// want matches all the violations, one on each line.
		want string
	}{
		"a sound history":              {acked: messages{a, b, elsewhere}, seen: messages{a, b, a}, stored: messages{a, elsewhere, b}},
		"stored without an answer":     {acked: messages{a}, seen: messages{b}, stored: messages{a, b}},
		"stored twice by a retry":      {acked: messages{at(1, "a")}, stored: messages{a, at(1, "a")}},
		"acknowledged and lost":        {acked: messages{a, b}, stored: messages{a}, want: "lost: queue 0 offset 1 .* acknowledged .*"},
		"acknowledged and moved":       {acked: messages{a}, stored: messages{at(0, "x"), at(1, "a")}, want: "replaced: queue 0 offset 0 .* acknowledged .*"},
		"moved to another queue":       {acked: messages{a}, stored: messages{newMessage(1, 0, "a")}, want: "lost: queue 0 offset 0 .*"},
		"changed after its first word": {acked: messages{at(0, "a 1")}, stored: messages{at(0, "a 2")}, want: "replaced: .*"},
		"one offset given out twice":   {acked: messages{a, at(0, "x")}, stored: messages{a}, want: "replaced: .* but x#.*"},
		"one offset stored twice":      {stored: messages{a, at(0, "x"), b}, want: "doubled: queue 0 offset 0 .*"},
		"an offset left out":           {stored: messages{a, at(2, "x")}, want: "out of sequence: queue 0 offset 2 .*"},
		"read and lost":                {seen: messages{a, b}, stored: messages{a}, want: "lost: queue 0 offset 1 .* read .*"},
		"read differently before":      {seen: messages{at(0, "x"), a}, stored: messages{a}, want: "replaced: .* but x#.* read .*"},
	} {
		var h history
		for _, m := range c.acked {
			h.acknowledged(ack{message: m})
		}
		for _, m := range c.seen {
			h.saw("reader", m)
		}
		if got := strings.Join(h.violations(c.stored), "\n"); !regexp.MustCompile("^" + c.want + "$").MatchString(got) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheCheckerFindsAQueueThatShrankForAWhile(t *testing.T) {
	var h history
	h.sawEnd("reader", place{0, 5}, 5)
	h.sawEnd("reader", place{0, 5}, 4)
	if got := h.violations(nil); len(got) != 1 || !strings.HasSuffix(got[0], "ends at 4") {
		t.Errorf("got %q, want the second answer alone", got)
	}
}

func TestTheCheckerFindsASkippedMessage(t *testing.T) {
	var h history
	for offset := range int64(3) {
		m := newMessage(0, offset, "a")
		h.acknowledged(ack{message: m})
		h.saw("thorough", m)
		if offset != 1 {
			h.saw("hasty", m)
		}
	}
	if thorough, hasty := h.hasReadAll("thorough"), h.hasReadAll("hasty"); !thorough || hasty {
		t.Errorf("has read all: the thorough reader %v, the hasty one %v", thorough, hasty)
	}
}
