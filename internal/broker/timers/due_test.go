package timers

import (
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/test/harness"
)

func TestDue(t *testing.T) {
	levels, err := ParseLevels(" 1S,5s\t2d ")
	harness.Must(t, err)
	now := time.UnixMilli(1_000_000).Add(300 * time.Microsecond)
	const refused = -1
	for properties, want := range map[string]int64{
		"": 0, "DELAY=0": 0, "DELAY=": 0, "DELAY=2": 1_005_001, "DELAY=99": 1_000_001 + 2*86_400_000,
		"TIMER_DELAY_SEC=7;DELAY=1": 1_001_001, "DELAY=0;TIMER_DELAY_SEC=7": 1_007_001, "TIMER_DELAY_MS=7;TIMER_DELIVER_MS=2000000": 1_000_008,
		"TIMER_DELIVER_MS=1000001": 1_000_001, "TIMER_DELIVER_MS=1000000": 0, "TIMER_DELIVER_MS=-9223372036854775808": 0, "TIMER_DELAY_MS=-5": 0,
		"TIMER_DELAY_SEC=31622400": 31_623_400_001, "TIMER_DELAY_SEC=31622401": refused, "TIMER_DELAY_SEC=9223372036854775807": refused,
		"TIMER_DELIVER_MS=9223372036854775807": refused, "TIMER_DELAY_MS=1.5": refused,
	} {
		got, err := levels.Due(record.Properties(strings.NewReplacer("=", "\x01", ";", "\x02").Replace(properties)), now, MaxDelay)
		if err != nil {
			got = refused
		}
		if got != want {
			t.Errorf("%s: got %d, %v; want %d", properties, got, err, want)
		}
	}
}

func TestWrongLevelsAreNamed(t *testing.T) {
	for text, want := range map[string]string{"": "give 1 to", "1s 5": `"5"`, "0s": `"0s"`, "-1d": `"-1d"`, "367d": `"367d"`, "99999999d": `"99999999d"`} {
		if _, err := ParseLevels(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
