//go:build system && !race

package compat

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/test/stock"
)

func TestSystemTheManualListsEachCommandOfMqadmin(t *testing.T) {
	s := &deployment{namesrv: "127.0.0.1:1"} // printing the help connects to nothing
	help, err := s.java(t.TempDir(), stock.Jars(t, "rocketmq-tools", java5), "org.apache.rocketmq.tools.command.MQAdminStartup").Output()
	must(t, err)
	var commands, listed []string
	for _, match := range regexp.MustCompile(`(?m)^ +(\w+) `).FindAllStringSubmatch(string(help), -1) {
		commands = append(commands, match[1])
	}

	manual, err := os.ReadFile(manualPage)
	must(t, err)
	_, section, _ := strings.Cut(string(manual), "\n## mqadmin\n")
	section, _, _ = strings.Cut(section, "\n#")
	// Each table has its commands in the first column, and something about them in the second.
	for _, row := range regexp.MustCompile(`(?m)^\| ([^|]+) \| [^|]+ \|`).FindAllStringSubmatch(section, -1) {
		for _, match := range regexp.MustCompile("`(\\w+)`").FindAllStringSubmatch(row[1], -1) {
			listed = append(listed, match[1])
		}
	}
	slices.Sort(commands)
	slices.Sort(listed)
	if len(commands) == 0 || !slices.Equal(commands, listed) {
		t.Errorf("mqadmin has\n%v\nand the manual\n%v", commands, listed)
	}
}
