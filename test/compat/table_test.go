package compat

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	javaScenario = regexp.MustCompile(`(?m)^    public void (\w+)\(\)`)
	goScenario   = regexp.MustCompile(`s\.goScenario\("(\w+)"`)
	goTest       = regexp.MustCompile(`(?m)^func (TestSystem\w+)`)
	quoted       = regexp.MustCompile("`([^`]+)`")
)

// A column is a client, and the scenarios that it runs.
type column struct {
	heading   string
	scenarios []string
}

func columns(t *testing.T) []column {
	named := func(prefix, path string, pattern *regexp.Regexp) (names []string) {
		for _, name := range declared(t, path, pattern) {
			names = append(names, prefix+name)
		}
		return names
	}
	java := func(folders ...string) (names []string) {
		for _, folder := range folders {
			sources, err := filepath.Glob(filepath.Join("testdata", folder, "*.java"))
			must(t, err)
			for _, source := range sources {
				names = append(names, named(strings.TrimSuffix(filepath.Base(source), "java"), source, javaScenario)...)
			}
		}
		return names
	}
	return []column{
		{"Java " + java4, java("java", "java4")},
		{"Java " + java5, java("java", "java5")},
		{"Go", append(named("go/", "goclient_test.go", goScenario), declared(t, "rights_test.go", goTest)...)},
		{"Python " + pythonClient, named("python/", pythonSource, pythonScenario)},
		{"Spring " + springStarter, java("spring")},
		{"Proxy " + java5, append(slices.DeleteFunc(java("java", "proxied"), func(name string) bool {
			return !runsThroughProxy(name) && !runsThroughSecuredProxy.MatchString(name)
		}), java("grpc")...)},
	}
}

// Each row ends with patterns for its scenarios. A cell must be a dash exactly if its client runs none of them.
func TestTheManualsTableComesFromTheScenarios(t *testing.T) {
	page, err := os.ReadFile(manualPage)
	must(t, err)
	clients, heading := columns(t), "| Feature |"
	for _, c := range clients {
		heading += " " + c.heading + " |"
	}
	_, table, found := strings.Cut(string(page), heading+" Scenarios |\n")
	if !found {
		t.Fatalf("the manual has no table that starts with %s", heading)
	}
	table, _, _ = strings.Cut(table, "\n\n")
	for _, row := range strings.Split(table, "\n")[1:] {
		cells := strings.Split(strings.Trim(row, "| "), " | ")
		if len(cells) != len(clients)+2 {
			t.Fatalf("%d cells in %s", len(cells), row)
		}
		shown := make([]bool, len(clients))
		for _, pattern := range quoted.FindAllStringSubmatch(cells[len(cells)-1], -1) {
			exists := false
			for i, c := range clients {
				runs := slices.ContainsFunc(c.scenarios, func(name string) bool {
					matches, err := path.Match(pattern[1], name)
					return err == nil && matches
				})
				exists, shown[i] = exists || runs, shown[i] || runs
			}
			if !exists {
				t.Errorf("%s: no scenario is called %s", cells[0], pattern[1])
			}
		}
		for i, c := range clients {
			if cell := cells[i+1]; (cell != "-") != shown[i] {
				t.Errorf("%s, %s: the cell is %q, and whether a scenario shows it is %v", cells[0], c.heading, cell, shown[i])
			}
		}
	}
}
