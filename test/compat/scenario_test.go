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

var apache = flag.Bool("apache", false, "run the scenarios against Apache's name server and broker")

// maxParallel is how many scenarios of one client run together. They mostly wait.
const maxParallel = 10

type scenario struct {
	name string
	// alone marks a scenario that changes the whole broker or counts all its traffic, so that no other may run beside it.
	alone bool
	run   func(t *testing.T)
}

// A deployment is one broker with its name server. The scenarios of all clients share it.
type deployment struct {
	namesrv, broker, metrics string
	// tls holds the certificates if the broker requires TLS. Such a broker also requires a user.
	tls *harness.Certificates
	// id is the identity with which the test itself connects.
	id *identity.Identity
	// operator is the URL through which Java scenarios inject faults. It is empty if they may not.
	operator string
	// proxy is the address of rocketmq-proxy. If it is set, Java's producers and consumers use it as their name server.
	proxy string
}

func TestSystemClients(t *testing.T) {
	startBroker(t).runClients(t, func(name string) bool { return !isAboutRights(name) })
}

// startBroker starts uringmq, or with -apache the servers of Apache.
func startBroker(t *testing.T) *deployment {
	if *apache {
		return startApache(t, nil)
	}
	return startUringmq(t, t.TempDir())
}

// runClients runs the wanted scenarios with both Java clients and the Go client.
func (s *deployment) runClients(t *testing.T, wanted func(name string) bool) {
	clients := map[string]func(*testing.T) []scenario{
		"java4": func(t *testing.T) []scenario { return s.javaScenarios(t, java4, "java", "java4") },
		"java5": func(t *testing.T) []scenario { return s.javaScenarios(t, java5, "java", "java5") },
		"go":    func(*testing.T) []scenario { return s.goScenarios() },
	}
	// This avoids t.Parallel, which would run only as many clients as there are cores.
	var all, sharing sync.WaitGroup
	var turn sync.Mutex
	sharing.Add(len(clients))
	for name, list := range clients {
		all.Go(func() {
			shared := sync.OnceFunc(sharing.Done)
			defer shared() // -run may leave this client out, or it may fail to start
			t.Run(name, func(t *testing.T) {
				alone := runParallel(t, slices.DeleteFunc(list(t), func(next scenario) bool { return !wanted(next.name) }))
				shared()
				sharing.Wait()
				turn.Lock()
				defer turn.Unlock()
				for _, next := range alone {
					t.Run(next.name, next.run)
				}
			})
		})
	}
	all.Wait()
}

// runParallel runs the scenarios that can share a broker, and returns the rest.
func runParallel(t *testing.T, scenarios []scenario) (alone []scenario) {
	var together errgroup.Group
	together.SetLimit(maxParallel)
	for _, next := range scenarios {
		if next.alone {
			alone = append(alone, next)
			continue
		}
		together.Go(func() error {
			t.Run(next.name, next.run)
			return nil
		})
	}
	_ = together.Wait() // the subtests report their own failures
	return alone
}
