package brokerconf

import (
	"errors"
	"slices"
	"strings"
)

// A Setting is a flag's value, and the keys that it comes from.
type Setting struct{ Flag, Value, Keys string }

// A Translation is what a file asks of `serve`.
type Translation struct {
	File     string
	Settings []Setting
	// Overridden are the settings whose flags were given already.
	Overridden []Setting
	// Notes say how a key is met where that is not by a flag. Warnings say what was probably not meant.
	Notes, Warnings []string
	// Ignored are the keys that tune parts of Apache's broker which this one does not have.
	Ignored, Unknown []string
}

// translateFile applies every rule to one broker's file.
func translateFile(conf *confFile, given map[string]string) (*Translation, error) {
	flags := &flagValues{conf: conf, given: given}
	translatePlainKeys(conf, flags)
	host, port := translateAddresses(conf, flags)
	translateReplicas(conf, flags, host, port)
	// The rules run in order, since later ones look at the flags that earlier ones have set.
	for _, rule := range []func(*confFile, *flagValues){
		translateFlush, translateLogDir, translateRetentionAge, translateForcedCleaning, translateTrace, translateAccess, checkFailover, rejectUnsupported,
	} {
		rule(conf, flags)
	}
	warnOfUnmet(conf)
	ignored, unknown := unusedKeys(conf)
	if len(conf.problems) > 0 {
		return nil, errors.New("cannot use " + conf.name + ":\n  " + strings.Join(conf.problems, "\n  "))
	}
	return &Translation{
		File: conf.name, Settings: flags.settings, Overridden: flags.overridden,
		Notes: conf.notes, Warnings: conf.warnings, Ignored: ignored, Unknown: unknown,
	}, nil
}

// flagValues are the flags that the user gave, and those that a file has set so far.
type flagValues struct {
	conf                 *confFile
	given                map[string]string
	settings, overridden []Setting
}

// set gives flag a value, unless that is empty. Of keys, it names those that the file has.
func (f *flagValues) set(flag, value string, keys ...string) {
	keys = slices.DeleteFunc(keys, func(key string) bool { return !f.conf.has(key) })
	if value == "" || len(keys) == 0 {
		return
	}
	list := &f.settings
	if f.isGiven(flag) {
		list = &f.overridden
	}
	*list = append(*list, Setting{flag, value, strings.Join(keys, ", ")})
}

// derive gives flag a value that comes of a key's absence, unless it has one.
func (f *flagValues) derive(flag, value, reason string) {
	if !f.isGiven(flag) {
		f.settings = append(f.settings, Setting{flag, value, reason})
	}
}

func (f *flagValues) isGiven(flag string) bool {
	_, given := f.given[flag]
	return given
}

// effective is the value that flag ends up with, or "" for its default.
func (f *flagValues) effective(flag string) string {
	if i := slices.IndexFunc(f.settings, func(s Setting) bool { return s.Flag == flag }); i >= 0 {
		return f.settings[i].Value
	}
	return f.given[flag]
}
