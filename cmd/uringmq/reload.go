package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/tools/migrate/brokerconf"
)

// reloadable are the flags that SIGHUP can change. Each has the line of a file that asks for its default.
var reloadable = map[string]string{
	"retention-age":  "fileReservedTime=72",
	"retention-size": "uringmqRetentionSize=0",
	"permission":     "brokerPermission=6",
}

// A configSource is the file of one running broker.
type configSource struct {
	// given has the command line and the environment, which cannot change.
	given *serveFlags
	// started is what the broker started with, and current is what is in force of the reloadable flags.
	started, current *reading
}

// A reading is a broker's flags as its file had them at one time.
type reading struct {
	*serveFlags
	translation *brokerconf.Translation
	// files are those of all the process's brokers.
	files []string
	// texts are the content of this broker's file, and of its container's, by path.
	texts map[string]string
}

func newConfigSource(given, broker *serveFlags, all []*brokerconf.Translation, own *brokerconf.Translation) *configSource {
	r := &reading{broker, own, pathsOf(all), readTexts(given.file, own.File)}
	return &configSource{given: given, started: r, current: r}
}

func pathsOf(files []*brokerconf.Translation) (paths []string) {
	for _, file := range files {
		paths = append(paths, file.File)
	}
	return paths
}

// reloading lets the node show the flags, and read their file again.
func (s *serveFlags) reloading() node.Reloading {
	r := node.Reloading{Reloaded: s.tellSystemd}
	if s.source == nil {
		r.Settings = describeSettings(s, s, nil)
		return r
	}
	r.Settings = describeSettings(s, s, s.source.started.translation.Overridden)
	if isRegular(s.source.given.file) && isRegular(s.file) {
		r.Reread = s.source.reread
	}
	return r
}

// tellSystemd puts a reload's outcome into `systemctl status`, since `systemctl reload` only sends the signal.
func (s *serveFlags) tellSystemd(failure error) {
	status := "the last reload has worked"
	if failure != nil {
		status = fmt.Sprintf("the last reload has failed, and changed nothing: %.1000s", escape.Line(failure.Error()))
	}
	if _, err := daemon.SdNotify(false, "STATUS="+status); err != nil {
		s.config.Logger.Warn("cannot notify systemd", "error", err)
	}
}

// describeSettings lists the flags of a broker that has started with some, and has since reloaded the latest.
func describeSettings(started, latest *serveFlags, overridden []brokerconf.Setting) (settings []wire.Setting) {
	for _, flag := range flagsOf(started.set) {
		if flag.Name == "dry-run" {
			continue
		}
		s, asked := wire.Setting{Name: flag.Name, Reloadable: reloadable[flag.Name] != ""}, latest.set.Lookup(flag.Name)
		if s.Reloadable {
			flag = asked
		}
		s.Value, s.SetBy, s.Hides = flag.Value.String(), originOf(flag), settingOf(overridden, flag.Name).Keys
		if value := asked.Value.String(); value != s.Value && flag.Name != "config" {
			s.AfterRestart = &value
		}
		settings = append(settings, s)
	}
	return settings
}

// settingOf returns the zero value if no setting is for the flag.
func settingOf(settings []brokerconf.Setting, flag string) brokerconf.Setting {
	if i := slices.IndexFunc(settings, func(s brokerconf.Setting) bool { return s.Flag == flag }); i >= 0 {
		return settings[i]
	}
	return brokerconf.Setting{}
}

// reread implements node.Reloading.Reread.
func (c *configSource) reread(ctx context.Context) (*node.Revision, error) {
	next, err := c.read()
	if err != nil {
		return nil, err
	}
	config := next.nodeConfig()
	if err := cmp.Or(c.checkNoneLost(next), c.checkSameDisk(next), checkServeFlags(config), config.Check()); err != nil {
		return nil, fmt.Errorf("%s: %w", next.file, err)
	}
	if err := c.checkWhole(ctx, next); err != nil {
		return nil, err
	}
	settings := describeSettings(c.started.serveFlags, next.serveFlags, next.translation.Overridden)
	return &node.Revision{
		Retention: config.Store.Retention(), Permission: config.Permission, Settings: settings,
		Applied: func() {
			c.logChanges(next, settings)
			c.current = next
		},
	}, nil
}

// read gives the file the same precedence as a start does.
func (c *configSource) read() (*reading, error) {
	path := c.started.translation.File
	texts := readTexts(c.given.file, path)
	if err := c.checkNotEmptied(texts); err != nil {
		return nil, err
	}
	all, err := c.given.translate()
	if err != nil {
		return nil, err
	}
	files := pathsOf(all)
	own := slices.Index(files, path)
	if own < 0 {
		return nil, fmt.Errorf("brokerConfigPaths in %s has changed, and leaves out %s: that needs a restart", c.given.file, path)
	}
	flags, err := c.given.cloneFor(path)
	if err != nil {
		return nil, err
	}
	return &reading{flags, all[own], files, texts}, flags.take(all[own])
}

func (c *configSource) logChanges(next *reading, settings []wire.Setting) {
	logger := next.config.Logger
	var needRestart []string
	for _, s := range settings {
		was := c.current.set.Lookup(s.Name).Value.String()
		hidden := settingOf(next.translation.Overridden, s.Name)
		switch {
		case s.AfterRestart != nil:
			keys := cmp.Or(settingOf(next.translation.Settings, s.Name).Keys, settingOf(c.started.translation.Settings, s.Name).Keys)
			needRestart = append(needRestart, fmt.Sprintf("%s (--%s)", keys, s.Name))
		case s.Reloadable && s.Value != was:
			logger.Info("changed a setting", "flag", "--"+s.Name, "from", was, "to", s.Value)
		case hidden.Value != "" && hidden.Value != settingOf(c.current.translation.Overridden, s.Name).Value:
			logger.Warn("a changed key has no effect, since a flag or a variable wins", "key", hidden.Keys, "winner", givenAs(next.set.Lookup(s.Name)))
		}
	}
	if !slices.Equal(next.files, c.started.files) {
		needRestart = append(needRestart, "brokerConfigPaths")
	}
	if len(needRestart) > 0 {
		logger.Warn("these keys have changed, and need a restart", "keys", strings.Join(needRestart, "; "))
	}
	logWarnings(next.translation, logger)
}
