//go:build system && !race

// Apache's Go client has data races of its own, which the detector would report.

package compat

import (
	"flag"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/test/harness"
)

var apache = flag.Bool("apache", false, "play the scenarios against Apache's name server and broker")

// atOnce is how many scenarios of one client run together. They mostly wait.
const atOnce = 10

type scenario struct {
	name string
	// alone is for one that changes the whole broker, or counts all that it does.
	alone bool
	play  func(t *testing.T)
}

// A stage is one broker, which every client's scenarios share.
type stage struct {
	namesrv, broker, metrics string
	// tls is set if the broker needs it, and then it also needs a user.
	tls *harness.Certificates
	// id is the test's own at the broker.
	id *identity.Identity
	// operator is the URL at which scenarios have things done to the broker, if they may.
	operator string
	// proxy is where Java's producers and consumers go in place of the name server, if anywhere.
	proxy string
}

func TestSystemClients(t *testing.T) {
	startEither(t).play(t, func(name string) bool { return !isAboutRights(name) })
}

func startEither(t *testing.T) *stage {
	if *apache {
		return startApache(t)
	}
	return startUringmq(t, t.TempDir())
}

// play runs the scenarios that are wanted, with every client.
func (s *stage) play(t *testing.T, wanted func(name string) bool) {
	clients := map[string]func(*testing.T) []scenario{
		"java4": func(t *testing.T) []scenario { return s.javaScenarios(t, java4, "java") },
		"java5": func(t *testing.T) []scenario { return s.javaScenarios(t, java5, "java", "java5") },
		"go":    func(*testing.T) []scenario { return s.goScenarios() },
	}
	// Not t.Parallel, which would run only as many as there are cores.
	var all, sharing sync.WaitGroup
	var turn sync.Mutex
	sharing.Add(len(clients))
	for name, list := range clients {
		all.Go(func() {
			shared := sync.OnceFunc(sharing.Done)
			defer shared() // if -run leaves this client out, or it cannot start
			t.Run(name, func(t *testing.T) {
				alone := playTogether(t, slices.DeleteFunc(list(t), func(next scenario) bool { return !wanted(next.name) }))
				shared()
				sharing.Wait()
				turn.Lock()
				defer turn.Unlock()
				for _, next := range alone {
					t.Run(next.name, next.play)
				}
			})
		})
	}
	all.Wait()
}

// playTogether plays the scenarios that can share a broker, and returns the rest.
func playTogether(t *testing.T, scenarios []scenario) (alone []scenario) {
	var together errgroup.Group
	together.SetLimit(atOnce)
	for _, next := range scenarios {
		if next.alone {
			alone = append(alone, next)
			continue
		}
		together.Go(func() error {
			t.Run(next.name, next.play)
			return nil
		})
	}
	_ = together.Wait() // failures are the subtests' own
	return alone
}
