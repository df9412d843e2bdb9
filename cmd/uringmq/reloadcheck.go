package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/base/textfile"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/internal/tools/migrate/brokerconf"
)

// A signal can come while a file is being saved, and the start of a broker.conf is a valid one too:
// fileReservedTime=720 begins with fileReservedTime=7. What a reload has let expire cannot be
// brought back, so it asks more of a file than a start does.

// settleTime is how long a file must stay the same before it may shorten retention.
const settleTime = time.Second

// readTexts gives a file that cannot be read no entry. Its translation says why.
func readTexts(paths ...string) map[string]string {
	texts := map[string]string{}
	for _, path := range paths {
		if !isRegular(path) {
			continue
		}
		if text, err := textfile.Read("--config", path); err == nil {
			texts[path] = string(text)
		}
	}
	return texts
}

// isRegular tells a file from a pipe, which can be read only once.
func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func (c *configSource) checkNotEmptied(texts map[string]string) error {
	for path, text := range texts {
		if strings.TrimSpace(text) == "" && strings.TrimSpace(c.current.texts[path]) != "" {
			return fmt.Errorf("%s is empty, as a file is while it is being saved", path)
		}
	}
	return nil
}

// checkNoneLost keeps a reload from falling back to a default.
func (c *configSource) checkNoneLost(next *reading) error {
	for _, was := range c.current.translation.Settings {
		flag := next.set.Lookup(was.Flag)
		if line := reloadable[was.Flag]; line != "" && !flag.Changed && flag.Value.String() != c.current.set.Lookup(was.Flag).Value.String() {
			return fmt.Errorf("it no longer sets --%s, as %s did, and may be half written: to go back to the default, write %s", was.Flag, was.Keys, line)
		}
	}
	return nil
}

// checkSameDisk keeps a size that is meant for another disk, or is a share of one, from the log that is still on this one.
func (c *configSource) checkSameDisk(next *reading) error {
	if next.config.Store.Retention().Size == c.current.config.Store.Retention().Size {
		return nil
	}
	for _, name := range []string{"dir", "commitlog-dir"} {
		if next.set.Lookup(name).Value.String() != c.started.set.Lookup(name).Value.String() {
			return fmt.Errorf("it changes --retention-size, and also --%s, which needs a restart: the new size may be meant for another disk", name)
		}
	}
	return nil
}

// shortened lists the settings of next by which messages would expire sooner.
func (c *configSource) shortened(next *reading) (settings []brokerconf.Setting) {
	isTighter := func(limit, old int64) bool { return limit > 0 && (old == 0 || limit < old) }
	limits, old := next.config.Store.Retention(), c.current.config.Store.Retention()
	if isTighter(int64(limits.Age), int64(old.Age)) {
		settings = append(settings, settingOf(next.translation.Settings, "retention-age"))
	}
	if isTighter(limits.Size, old.Size) {
		settings = append(settings, settingOf(next.translation.Settings, "retention-size"))
	}
	return settings
}

// checkWhole looks, before retention is shortened, for signs that the file is cut off or still being written.
func (c *configSource) checkWhole(ctx context.Context, next *reading) error {
	shortened := c.shortened(next)
	if len(shortened) == 0 {
		return nil
	}
	for path, text := range next.texts {
		lastLine := strings.ToLower(text[strings.LastIndexAny(text, "\r\n")+1:])
		for _, s := range shortened {
			if slices.ContainsFunc(strings.Split(strings.ToLower(s.Keys), ", "), func(key string) bool { return strings.Contains(lastLine, key) }) {
				return fmt.Errorf("%s would shorten retention by %s, whose line has no end and may be cut off: if it is whole, add a line break", path, s.Keys)
			}
		}
		// Of two lines with one key the later wins, so the loss of a file's end can bring an old value back.
		if old := c.current.texts[path]; len(text) < len(old) && strings.HasPrefix(old, text) {
			return fmt.Errorf("%s would shorten retention by %s, and has only lost its end: if it is whole, add that key as its last line", path, shortened[0].Keys)
		}
	}
	if err := wait.Sleep(ctx, settleTime); err != nil {
		return err
	}
	again, err := c.read()
	if err == nil && (!maps.Equal(again.texts, next.texts) || again.config.Store.Retention() != next.config.Store.Retention()) {
		err = fmt.Errorf("%s would shorten retention, and is still being written: send SIGHUP again", next.file)
	}
	return err
}
