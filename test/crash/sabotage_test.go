//go:build system

package crash

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestSystemSabotage shows that the simulations can fail: it takes one safeguard at a
// time out of the store, through a build overlay, and expects a seed that tells.
func TestSystemSabotage(t *testing.T) {
	for _, sabotage := range []struct{ name, file, safeguard, without string }{
		{"a leader waits for nobody", "internal/cluster/replica/insync.go", "l.store.Replicated(limit, copied)", "l.store.Replicated(max(limit, flush.Unlimited), max(copied, flush.Unlimited))"},
		{"anybody is elected", "internal/cluster/replica/elected.go", "leaderless && slices.Contains(state.InSync, f.node())", "leaderless"},
		{"a follower is dropped without the ledger", "internal/cluster/replica/insync.go", "l.unrecorded && l.record != nil", "len(leaving) == 0 && l.unrecorded && l.record != nil"},
		{"a reader does not wait for the mending", "internal/storage/store/read.go", "s.mendSlots(ctx, out.slots[i:i+1], noTimeout)", "ctx.Err()"},
		{"views are not made anew after a mending", "internal/storage/store/mend.go", "w.Doubtful || !inViews", "inViews && false"},
		{"a replica that is away counts as having nothing", "internal/storage/store/mend.go", "case absent != nil && was != lost:", "case false:"},
		{"a better log is not taken", "internal/cluster/replica/canvass.go", "if !r.isBetter(own) {", "if true {"},
		{"a master ignores its slaves' logs", "internal/cluster/replica/fixed.go", "	if better {", "	if better && false {"},
		{"etcd's older state is believed", "internal/cluster/replica/ledger.go", "case stored.isNewer(v.state) || stored.isSame(v.state):", "case true:\nif !stored.isNewer(v.state) { v.state = stored }"},
		{"no sync in a durable write", "segment/writer.go", "w.log.disk.Writes.Start(w.op[:])",
			"w.log.disk.Writes.Start([]disk.Op{{Kind: disk.Write, File: w.handle, Buf: blocks, Offset: w.op[0].Offset}})"},
		{"no periodic sync", "segment/writer.go", "w.log.disk.Syncs.Do(ops)", "w.log.disk.Syncs.Do(ops[:0])"},
		{"no epoch check", "segment/replay.go", " && s.epoch == m.Epoch", ""},
		{"no directory sync", "segment/prepare.go", "return l.disk.SyncDir(l.dir)", "return nil"},
		{"no sync of what survived a kill", "segment/resume.go", "if err := file.Sync(); err != nil", "if err := error(nil); err != nil"},
		{"no snapshot before expiry", "internal/storage/store/retention.go", "s.keeper.snapshotCovers < cut", "false"},
		{"no sync of copies before expiry", "internal/storage/store/retention.go", "s.Sync(context.Background())", "context.Background().Err()"},
		{"a sweep ends too few timers", "internal/storage/store/timers.go", "entries[len(entries)-1].Key", "entries[0].Key"},
		{"readers see unsynced messages", "internal/storage/store/views.go", "return v.awaited",
			"for _, q := range v.unstaged { q.visible.Advance(q.applied) }; return v.awaited"},
	} {
		t.Run(sabotage.name, func(t *testing.T) {
			t.Parallel()
			test := "TestCrashes"
			if regexp.MustCompile(`^internal/(cluster/replica/|storage/store/(read|mend)\.go)`).MatchString(sabotage.file) {
				test = "TestClusters"
			}
			overlay := overlayFor(t, sabotage.file, sabotage.safeguard, sabotage.without)
			output, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-run", test, ".", "-crashes", "20000", "-faults", "3000").CombinedOutput()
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
