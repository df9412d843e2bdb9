package brokerconf

import (
	"errors"
	"fmt"
	"regexp"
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

type translator struct {
	Translation
	entries []entry
	given   map[string]string
	// known has each key that was looked for, under its lower-case form.
	known    map[string]string
	refusals []string
}

func translateEntries(path string, entries []entry, given map[string]string) (*Translation, error) {
	t := &translator{Translation: Translation{File: path}, entries: entries, given: given, known: map[string]string{}}
	t.plainKeys()
	t.replicas(t.addresses())
	t.store()
	t.logDir()
	t.retentionAge()
	t.forcedCleaning()
	t.trace()
	t.access()
	t.failover()
	t.unsupported()
	t.unmet()
	t.leftovers()
	if len(t.refusals) > 0 {
		return nil, errors.New("cannot use " + path + ":\n  " + strings.Join(t.refusals, "\n  "))
	}
	return &t.Translation, nil
}

// set gives flag a value, unless that is empty. Of keys, it names those that the file has.
func (t *translator) set(flag, value string, keys ...string) {
	keys = slices.DeleteFunc(keys, func(key string) bool { return !t.has(key) })
	if value == "" || len(keys) == 0 {
		return
	}
	list := &t.Settings
	if t.isGiven(flag) {
		list = &t.Overridden
	}
	*list = append(*list, Setting{flag, value, strings.Join(keys, ", ")})
}

// derive gives flag a value that comes of a key's absence, unless it has one.
func (t *translator) derive(flag, value, reason string) {
	if !t.isGiven(flag) {
		t.Settings = append(t.Settings, Setting{flag, value, reason})
	}
}

func (t *translator) isGiven(flag string) bool {
	_, given := t.given[flag]
	return given
}

// effective is the value that flag ends up with, or "" for its default.
func (t *translator) effective(flag string) string {
	if i := slices.IndexFunc(t.Settings, func(s Setting) bool { return s.Flag == flag }); i >= 0 {
		return t.Settings[i].Value
	}
	return t.given[flag]
}

func (t *translator) refuse(key, format string, args ...any) { say(&t.refusals, key, format, args...) }
func (t *translator) warn(key, format string, args ...any)   { say(&t.Warnings, key, format, args...) }
func (t *translator) note(key, format string, args ...any)   { say(&t.Notes, key, format, args...) }

func say(list *[]string, key, format string, args ...any) {
	if text := key + " " + fmt.Sprintf(format, args...); !slices.Contains(*list, text) {
		*list = append(*list, text)
	}
}

var (
	plainKey = regexp.MustCompile(`^[A-Za-z][\w.-]{0,99}$`)
	// commentMark has the other marks that people put keys out of use with, since RocketMQ skips what it does not know.
	commentMark = regexp.MustCompile(`^([#＃;]|//)`)
	notLetters  = regexp.MustCompile(`[^a-z0-9]`)
	// tuningKey goes by the words in a key, since each release of RocketMQ adds keys for the same parts.
	tuningKey = regexp.MustCompile(strings.Join([]string{
		`Thread|Pool|Semaphore|Socket|Netty|Epoll|WaterMark|Executor|^waitTimeMillsIn|Lock(Num|WhenPut|Enable)|^spinLock|ABSLock`,
		`LeastPages|Thorough|Swap|Warm|^(flush|commit)(Interval)?(CommitLog|ConsumeQueue)|^wake|^transientStore|[dD]ispatch|Reput`,
		`ConsumeQueue|Cq|CQ|Bcq|[rR]ocks[dD][bB]|[cC]ompaction|HashSlot|IndexNum|^storeCheckpoint$|^abortFile$|^storePath(Index|DLedger|Epoch|Broker)`,
		`^pop[A-Z]|Pop[A-Z]|^revive|[cC]ontroller|^dLeger|^commercial|Stats|^metrics?(Grpc|Logging|Otel)|^timer.*(Metric|Interval|Disruptor)`,
	}, "|"))
)

// leftovers sorts the keys that nothing has looked for. It repeats nothing that could be a value, and so a secret.
func (t *translator) leftovers() {
	strays := 0
	for _, e := range t.entries {
		switch meant := t.misspelt(e); {
		case t.known[strings.ToLower(e.key)] != "" || commentMark.MatchString(e.key):
		case slices.Contains(securityKeys, meant) && !t.isOn(meant):
			t.refuse(meant, "is on a line with stray characters: write %s=VALUE with a plain =, or start the line with #", meant)
		case meant != "":
			t.warn(meant, "is on a line with stray characters, which is skipped as RocketMQ skips it: write %s=VALUE with a plain =", meant)
		case !plainKey.MatchString(e.key) || strings.Trim(e.value, "=") == "": // as on a line of Base64
			strays++
		case tuningKey.MatchString(e.key):
			t.Ignored = append(t.Ignored, e.key)
		default:
			t.Unknown = append(t.Unknown, e.key)
		}
	}
	if strays > 0 {
		t.Warnings = append(t.Warnings, fmt.Sprintf("lines that have no key, or an unknown one without a value, are passed over: %d", strays))
	}
}

// misspelt returns the known key that e is a garbled line for, as in acl_enable=true, or with a full-width equals sign.
func (t *translator) misspelt(e entry) (meant string) {
	key := e.key
	if key == "" || key == "export" {
		key = e.value
	}
	letters := notLetters.ReplaceAllString(strings.ToLower(key), "")
	if plainKey.MatchString(key) {
		return t.known[letters]
	}
	for lower, known := range t.known {
		if strings.HasPrefix(letters, lower) && len(known) > len(meant) {
			meant = known
		}
	}
	return meant
}
