package compat

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

const (
	java4, java5  = "4.9.8", "5.3.3"
	grpcJava      = "5.2.2"
	springStarter = "2.3.4"
	pythonClient  = "0.4.4"
	pythonSource  = "testdata/python/scenarios.py"
	manualPage    = "../../docs/compatibility.md"
)

var pythonScenario = regexp.MustCompile(`@scenario\ndef (\w+)`)

var (
	proxiedClasses = regexp.MustCompile(`^(Proxied|Sends|Batches|Groups|Pulls|Retries|Delays|Timers|Transactions|Filters|Traces|Defaults|Namespaces|Ordering)\.|^Transports.binaryHeaders$`)
	// runsThroughSecuredProxy matches one scenario for each kind of connection that the proxy signs, and those that need its options.
	runsThroughSecuredProxy = regexp.MustCompile(`^SecuredProxy\.|^Sends.firstSendCreatesTheTopic$|^Transactions.checkBackDecides$|^Retries.backOffThenDeadLetter$`)
	// beyondTheProxy lists the scenarios that fail through the proxy with Apache's broker too.
	beyondTheProxy = []string{
		"Sends.firstSendCreatesTheTopic",      // a new topic has no type, which only the secured proxy accepts
		"Pulls.statusesAndOffsets",            // request 32 is not passed on
		"Filters.badSqlIsRefused",             // request 46 always succeeds
		"Groups.rebalancesAsMembersComeAndGo", // members are not told that one has left
		// A commit is dropped unless it answers a check.
		"Transactions.commitAndRollBack", "Transactions.committedMessageIsRetried", "Transactions.repeatedCommit",
	}
)

// runsThroughProxy reports whether a Java scenario is also run through rocketmq-proxy.
func runsThroughProxy(name string) bool {
	return proxiedClasses.MatchString(name) && !slices.Contains(beyondTheProxy, name)
}

// declared returns the names that a pattern finds in a source file.
func declared(t *testing.T, path string, pattern *regexp.Regexp) (names []string) {
	source, err := os.ReadFile(path)
	must(t, err)
	for _, match := range pattern.FindAllSubmatch(source, -1) {
		names = append(names, string(match[1]))
	}
	return names
}
