// Package timers reads when a message asks to be delivered, and delivers it then.
package timers

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/record"
)

const (
	// MaxDelay is a year, leap day included.
	MaxDelay  = 366 * day
	maxLevels = 1024
	day       = 24 * time.Hour
)

// DefaultLevels are RocketMQ's.
const DefaultLevels = "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h"

// Levels are the delays that clients name by number, from 1.
type Levels struct {
	text   string
	delays []time.Duration
}

// ParseLevels reads a list like DefaultLevels.
func ParseLevels(text string) (Levels, error) {
	words := strings.Fields(strings.ReplaceAll(strings.ToLower(text), ",", " "))
	if len(words) == 0 || len(words) > maxLevels {
		return Levels{}, fmt.Errorf("give 1 to %d delays, like %q", maxLevels, "1s 5s 2m 1h 1d")
	}
	levels := Levels{text: strings.Join(words, " ")}
	for _, word := range words {
		delay, err := time.ParseDuration(word)
		if number, inDays := strings.CutSuffix(word, "d"); inDays {
			delay, err = time.ParseDuration(number + "h")
			delay = 24 * min(max(delay, 0), MaxDelay)
		}
		if err != nil || delay <= 0 || delay > MaxDelay {
			return Levels{}, fmt.Errorf("%q is not a delay like 500ms, 5s, 2m, 1h or 1d, of up to a year", word)
		}
		levels.delays = append(levels.delays, delay)
	}
	return levels, nil
}

func (l Levels) String() string { return l.text }

// After returns when a positive level's delay ends. One beyond the list is the last.
func (l Levels) After(now time.Time, level int64) int64 {
	return after(now, l.delays[min(level, int64(len(l.delays)))-1])
}

// after rounds up, so that nothing is early.
func after(now time.Time, delay time.Duration) int64 {
	return now.Add(delay + time.Millisecond - 1).UnixMilli()
}

// Due returns the time that properties ask for, in Unix milliseconds, or 0 if it is not in the future.
// A timer can be up to limit ahead; a level is not bound by it.
func (l Levels) Due(properties record.Properties, now time.Time, limit time.Duration) (int64, error) {
	for _, name := range []string{record.PropertyDelayLevel, record.PropertyDelaySeconds, record.PropertyDelayMillis, record.PropertyDeliverTime} {
		text := properties.Get(name)
		if len(text) == 0 {
			continue
		}
		n, err := strconv.ParseInt(string(text), 10, 64)
		if err != nil {
			return 0, errs.InvalidMessage.Errorf("the property %s is %.40q, not a whole number", name, text)
		}
		unit, from := time.Millisecond, int64(0)
		switch name {
		case record.PropertyDelayLevel:
			if n > 0 {
				return l.After(now, n), nil
			}
			continue
		case record.PropertyDelaySeconds:
			unit = time.Second
		case record.PropertyDeliverTime:
			from = now.UnixMilli()
		}
		switch {
		case n <= from:
			return 0, nil
		case n-from > int64(limit/unit):
			return 0, errs.InvalidMessage.Errorf("the property %s is %d, which is more than the limit of %s ahead", name, n, spell(limit))
		case name == record.PropertyDeliverTime:
			return n, nil
		}
		return after(now, time.Duration(n)*unit), nil
	}
	return 0, nil
}

// DropElapsed is for a message that is due at once. If a consumer sent it on with a delay, a span of 0 would hide that.
// The properties are changed in place.
func DropElapsed(d *record.Message) {
	if p := d.Properties; p.Get(record.PropertyDelaySeconds) != nil || p.Get(record.PropertyDelayMillis) != nil {
		d.Properties = p.AppendExcept(p[:0], func(name []byte) bool {
			return string(name) == record.PropertyDelaySeconds || string(name) == record.PropertyDelayMillis || string(name) == record.PropertyDeliverTime
		})
	}
}

func spell(d time.Duration) string {
	if d > day && d%day == 0 {
		return fmt.Sprint(int64(d/day), " days")
	}
	return d.String()
}
