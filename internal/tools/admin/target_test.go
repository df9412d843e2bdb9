package admin_test

import (
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/tools/admin"
)

func TestResetTargets(t *testing.T) {
	now := time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	ago := func(d time.Duration) admin.Target { return admin.At(now.Add(-d)) }
	for text, want := range map[string]admin.Target{
		"first": admin.First, " LAST": admin.Last, "90m": ago(90 * time.Minute), "2h ago": ago(2 * time.Hour), "3d": ago(72 * time.Hour),
		"2026-01-31T12:00:00+01:00": ago(time.Hour), "1769860799999": ago(time.Millisecond),
		"1969-12-31T23:59:59.999Z": admin.First, // as -1, it would mean the end
	} {
		if got, err := admin.ParseTarget(text, now); got != want || err != nil {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "0", "0d", "17", "-2h", "ago", "2026-01-31", "2026-01-31T12:00:01Z"} {
		if got, err := admin.ParseTarget(text, now); err == nil {
			t.Errorf("%q was taken as %d", text, got)
		}
	}
}
