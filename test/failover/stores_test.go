//go:build system && !race

package failover

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/tools/dump"
)

// shownViolations is how many a failure prints.
const shownViolations = 20

// checkStores stops the nodes, whose clients must have stopped, and holds their stores against the history.
func (s *set) checkStores() {
	leader, _ := s.awaitWhole()
	s.awaitStatus("no node lags", func(st status) bool {
		return st.whole() && !slices.ContainsFunc(st.Nodes, func(m member) bool { return m.LagBytes > 0 })
	})
	for _, n := range append(s.others(leader), leader) {
		n.terminate()
	}
	lines := leader.verifiedDump()
	for _, n := range s.others(leader) {
		if own := n.verifiedDump(); !slices.Equal(own, lines) {
			same := 0
			for same < min(len(own), len(lines)) && own[same] == lines[same] {
				same++
			}
			s.tb.Errorf("%v has %d messages and the leader %d, of which the first %d agree", n, len(own), len(lines), same)
		}
	}
	var stored []message
	for _, line := range lines {
		var m dump.Message
		must(s.tb, json.Unmarshal([]byte(line), &m))
		if m.Topic != topic || m.Body == nil {
			s.tb.Fatalf("nobody sent %s", line)
		}
		stored = append(stored, newMessage(int(m.Queue), m.Offset, *m.Body))
	}
	if found := s.violations(stored); len(found) > 0 {
		s.tb.Errorf("%d violations:\n%s", len(found), strings.Join(found[:min(len(found), shownViolations)], "\n"))
	}
	byProducer := map[string]int{}
	for _, a := range s.acks {
		kind, _, _ := strings.Cut(a.producer, "-")
		byProducer[kind]++
	}
	s.tb.Logf("%d messages stored, %d acknowledged: %v", len(stored), len(s.acks), byProducer)
}

func (n *node) verifiedDump() []string {
	n.tool("verify")
	return slices.Collect(strings.Lines(n.tool("dump")))
}

func (n *node) tool(name string) string {
	var complaints bytes.Buffer
	command := exec.Command(executable, name, "--dir", n.dir)
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		n.tb.Fatalf("uringmq %s of %v: %v\n%s%.2000s", name, n, err, &complaints, output)
	}
	return string(output)
}
