package brokerconf

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	plainKey = regexp.MustCompile(`^[A-Za-z][\w.-]{0,99}$`)
	// commentMark matches other ways to comment a key out, which work because RocketMQ skips unknown keys.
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

// unusedKeys sorts the keys that no rule has looked for. It never quotes what could be a value, since that may be a secret.
func unusedKeys(conf *confFile) (ignored, unknown []string) {
	keyless := 0
	for _, e := range conf.entries {
		switch meant := misspelt(conf, e); {
		case conf.known[strings.ToLower(e.key)] != "" || commentMark.MatchString(e.key):
		case slices.Contains(securityKeys, meant) && !conf.isOn(meant):
			conf.reject(meant, "is on a line with stray characters: write %s=VALUE with a plain =, or start the line with #", meant)
		case meant != "":
			conf.warn(meant, "is on a line with stray characters, which is skipped as RocketMQ skips it: write %s=VALUE with a plain =", meant)
		case !plainKey.MatchString(e.key) || strings.Trim(e.value, "=") == "": // as on a line of Base64
			keyless++
		case tuningKey.MatchString(e.key):
			ignored = append(ignored, e.key)
		default:
			unknown = append(unknown, e.key)
		}
	}
	if keyless > 0 {
		conf.warnings = append(conf.warnings, fmt.Sprintf("lines that have no key, or an unknown one without a value, are skipped: %d", keyless))
	}
	return ignored, unknown
}

// misspelt returns the known key that e is a garbled line for, as in acl_enable=true, or with a full-width equals sign.
func misspelt(conf *confFile, e entry) (meant string) {
	key := e.key
	if key == "" || key == "export" {
		key = e.value
	}
	letters := notLetters.ReplaceAllString(strings.ToLower(key), "")
	if plainKey.MatchString(key) {
		return conf.known[letters]
	}
	for lower, known := range conf.known {
		if strings.HasPrefix(letters, lower) && len(known) > len(meant) {
			meant = known
		}
	}
	return meant
}
