package registrar

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestWhoKeepsAName(t *testing.T) {
	const never = -1
	alone, leader := Role{Store: "s"}, Role{Store: "s", Term: 3}
	replica := func(term int64, held time.Duration) *Peer {
		return &Peer{Name: "b", Store: "s", Process: "p", Term: term, Held: held}
	}
	otherBroker := func(held time.Duration) *Peer { return &Peer{Name: "b", Store: "other", Process: "p", Held: held} }
	apache := &Peer{Name: "b", Apache: true, Held: time.Minute}
	for name, c := range map[string]struct {
		role       Role
		held, away time.Duration
		peer       *Peer
		otherID    bool
		want       verdict
	}{
		"a newcomer meets another broker":         {alone, never, never, otherBroker(0), false, quit},
		"a newcomer meets another broker's slave": {alone, never, never, otherBroker(0), true, quit},
		"a newcomer is denied an answer":          {alone, never, never, &Peer{}, false, quit},
		"a newcomer hears nothing":                {alone, never, never, nil, false, block},
		"a newcomer meets Apache's master":        {alone, never, never, apache, false, quit},
		"a newcomer meets Apache's slave":         {alone, never, never, apache, true, quit},
		"an import meets Apache's slave":          {Role{Store: "s", MayBeImported: true}, never, never, apache, true, ignore},
		"an import meets Apache's master":         {Role{Store: "s", MayBeImported: true}, never, never, apache, false, quit},
		"the address has another broker":          {alone, never, never, &Peer{Name: "c"}, false, evict},
		"a master meets its slave":                {alone, never, never, replica(0, time.Hour), true, ignore},
		"a slave does not tell its store":         {alone, never, never, &Peer{Name: "b", Held: time.Hour}, true, ignore},
		"a copy meets its original":               {alone, never, never, replica(0, time.Hour), false, quit},
		"an original meets its copy":              {alone, time.Hour, time.Second, replica(0, 0), false, evict},
		"a master wakes after a promotion":        {alone, time.Hour, time.Minute, replica(0, time.Second), false, quit},
		"a broker returns to find another broker": {alone, time.Hour, time.Minute, otherBroker(time.Second), false, evict},
		"a broker finds a newer Apache broker":    {alone, time.Hour, time.Second, apache, false, evict},
		"a broker finds a mute newcomer":          {alone, time.Hour, time.Second, nil, false, evict},
		"two are too close to tell":               {alone, time.Second, 0, otherBroker(time.Second), false, block},
		"a leader follows one that hangs":         {leader, time.Hour, never, nil, false, ignore},
		"a leader follows one that is cut off":    {leader, time.Second, never, replica(2, time.Hour), false, ignore},
		"a leader is deposed":                     {leader, time.Hour, time.Second, replica(4, time.Second), false, block},
		"another broker came between two leaders": {leader, time.Hour, never, otherBroker(time.Second), false, evict},
		"a new set meets another broker":          {leader, time.Second, never, otherBroker(time.Hour), false, quit},
		"a set's first leader hears nothing":      {Role{Store: "s", Term: 1}, time.Second, never, nil, false, block},
		"a set on a copy meets the lone original": {leader, time.Second, never, replica(0, time.Hour), false, quit},
	} {
		synctest.Test(t, func(t *testing.T) {
			ago := func(d time.Duration) (then time.Time) {
				if d != never {
					then = time.Now().Add(-d)
				}
				return then
			}
			r := &claim{broker: "b", since: ago(c.held), confirmed: ago(c.away)}
			m := encounter{role: c.role, sameID: !c.otherID, responded: c.peer != nil, took: time.Millisecond}
			if m.responded {
				m.peer = *c.peer
			}
			if got := r.judge(m); got != c.want {
				t.Errorf("%s: got %d, want %d", name, got, c.want)
			}
		})
	}
}

func TestANewcomerDoesNotWaitForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &link{r: &Registrar{claim: claim{lost: make(chan struct{})}}}
		l.recordBlocked(errBlocked)
		time.Sleep(120 * time.Second)
		l.recordBlocked(errBlocked)
		early := l.r.Err()
		time.Sleep(time.Minute)
		l.recordBlocked(errBlocked)
		if early != nil || l.r.Err() == nil {
			t.Errorf("got %v while a dead node could be listed, and then %v", early, l.r.Err())
		}
	})
}

func TestEitherNodeAloneBreaksATie(t *testing.T) {
	for winsTies, want := range map[bool]verdict{true: evict, false: quit} {
		synctest.Test(t, func(t *testing.T) {
			r := &claim{broker: "b", since: time.Now()}
			var got verdict
			for _, held := range []time.Duration{time.Second, 2 * time.Second} {
				time.Sleep(time.Second)
				peer := Peer{Name: "b", Store: "other", Held: held}
				got = r.judge(encounter{role: Role{Store: "s"}, peer: peer, sameID: true, responded: true, winsTies: winsTies, took: time.Millisecond})
			}
			if got != want {
				t.Errorf("winsTies %v: got %d, want %d", winsTies, got, want)
			}
		})
	}
}
