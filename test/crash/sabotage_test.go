//go:build system

package crash

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A sabotage replaces one safeguard in a source file, and names the simulation that must notice.
type sabotage struct{ name, test, file, safeguard, without string }

// TestSystemSabotage shows that the simulations can fail: it takes one safeguard at a
// time out of the store, through a build overlay, and expects a seed that tells.
func TestSystemSabotage(t *testing.T) {
	for _, sabotage := range slices.Concat(logSabotages, storeSabotages, groupSabotages, popSabotages, brokerSabotages, replicaSabotages) {
		t.Run(sabotage.name, func(t *testing.T) {
			t.Parallel()
			overlay := overlayFor(t, sabotage.file, sabotage.safeguard, sabotage.without)
			output, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-run", sabotage.test, ".", "-crashes", "20000", "-faults", "3000").CombinedOutput()
			verdict := regexp.MustCompile(`(?s)_test.go:\d+: ([^\n]*).*-seed (\d+)`).FindSubmatch(output)
			if err == nil || verdict == nil {
				t.Fatalf("the simulation did not notice:\n%s", output)
			}
			t.Logf("seed %s: %s", verdict[2], verdict[1])
		})
	}
}

func overlayFor(t *testing.T, file, old, replacement string) string {
	path, err := filepath.Abs(filepath.Join("../..", file))
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(path)
	if err != nil || strings.Count(string(source), old) != 1 {
		t.Fatalf("%s must contain %q exactly once (%v)", file, old, err)
	}
	changed, overlay := filepath.Join(t.TempDir(), "changed.go"), filepath.Join(t.TempDir(), "overlay.json")
	description, err := json.Marshal(map[string]map[string]string{"Replace": {path: changed}})
	if err = errors.Join(err,
		os.WriteFile(changed, []byte(strings.Replace(string(source), old, replacement, 1)), 0o600),
		os.WriteFile(overlay, description, 0o600),
	); err != nil {
		t.Fatal(err)
	}
	return overlay
}
