//go:build system && !race

package grpcclients

import (
	"flag"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
)

var (
	apache = flag.Bool("apache", false, "run the flows against Apache's name server, broker and proxy")
	must   = harness.Must
)

// executableVariable is set for the run in a network of its own, and holds the path of uringmq.
const executableVariable = "GRPCCLIENTS_EXECUTABLE"

var executable = os.Getenv(executableVariable)

func TestMain(m *testing.M) {
	if executable != "" {
		m.Run()
		return
	}
	harness.RunWithExecutable(m, &executable)
}

// A flow is what one client does, on a topic and with a group of its own.
type flow struct {
	name string
	at   func(*deployments) *deployment
	run  func(*app)
}

var flows = []flow{
	{"fields", single, fields},
	{"plain", single, plain},
	{"largeBody", single, largeBody},
	{"badMessages", single, badMessages},
	{"badReceives", single, badReceives},
	{"newTopic", single, newTopic},
	{"redelivery", single, redelivery},
	{"invisibleTime", single, invisibleTime},
	{"longPoll", single, longPoll},
	{"moreConsumersThanQueues", single, moreConsumersThanQueues},
	{"tagFilter", single, tagFilter},
	{"sqlFilter", single, sqlFilter},
	{"push", single, push},
	{"pushRetry", single, pushRetry},
	{"pushDeadLetter", single, pushDeadLetter},
	{"fifoSimple", single, fifoSimple},
	{"fifoPush", single, fifoPush},
	{"fifoDeadLetter", single, fifoDeadLetter},
	{"delayed", single, delayed},
	{"recalled", single, recalled},
	{"committed", single, committed},
	{"rolledBack", single, rolledBack},
	{"checked", single, checked},
	{"toRemoting", single, toRemoting},
	{"fromRemoting", single, fromRemoting},
	{"compressed", single, compressed},
	{"tlsAndUser", secured, tlsAndUser},
	{"strangers", secured, strangers},
	{"rights", secured, rights},
	{"twoMasters", paired, twoMasters},
	{"twoMastersRecalled", paired, recalled},
	{"twoMastersChecked", paired, checked},
}

func TestSystemClients(t *testing.T) {
	if os.Getenv(executableVariable) == "" {
		fetch(t)
		runIsolated(t)
		return
	}
	if !*apache {
		t.Run("readme", readme)
	}
	certificates := harness.NewCertificates(t)
	// The servers outlive the drivers, whose idle clients would otherwise keep dialling.
	servers := startDeployments(t, certificates)
	drivers := startDrivers(t, certificates.CA)
	t.Run("flows", func(t *testing.T) {
		eachDriver(t, drivers, func(t *testing.T, d *driver) {
			var all sync.WaitGroup
			for _, f := range flows {
				all.Go(func() { t.Run(f.name, func(t *testing.T) { f.run(newApp(t, d, f.at(servers), f.name)) }) })
			}
			all.Wait()
		})
	})
	if !*apache {
		t.Run("failover", func(t *testing.T) { failover(t, drivers) })
	}
}

// runIsolated runs the test again in a process whose network has loopback alone.
func runIsolated(t *testing.T) {
	harness.Isolate(t)
	// It also gets its own file of host names, in a mount namespace that ends with this thread.
	runtime.LockOSThread()
	name, err := os.Hostname()
	must(t, err)
	hosts := "127.0.0.1 localhost " + name + "\n"
	for _, host := range setHosts {
		hosts += host + " " + setName + "\n"
	}
	must(t, syscall.Unshare(syscall.CLONE_NEWNS))
	must(t, syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
	must(t, syscall.Mount(harness.WriteFile(t, hosts), "/etc/hosts", "", syscall.MS_BIND, ""))
	again := exec.Command(os.Args[0], os.Args[1:]...)
	again.Env = append(os.Environ(), executableVariable+"="+executable)
	again.Stdout, again.Stderr = t.Output(), t.Output()
	again.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, again.Run())
}

// eachDriver runs a subtest for each at once. They mostly wait, and t.Parallel would run only as many as there are cores.
func eachDriver(t *testing.T, drivers []*driver, test func(*testing.T, *driver)) {
	var all sync.WaitGroup
	for _, d := range drivers {
		all.Go(func() { t.Run(string(d.language), func(t *testing.T) { test(t, d) }) })
	}
	all.Wait()
}
