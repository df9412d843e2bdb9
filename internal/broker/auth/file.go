package auth

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// The file is read as nodes, which keep a number's digits. Its errors give a
// line and never the text, since a slip can put a secret on any line. Only a
// weak secret is reported with its account's name.

func errorAt(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", n.Line, fmt.Sprintf(format, args...))
}

func parse(text []byte) (*rules, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("it is not UTF-8: save it as that")
	}
	var top, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	switch err := cmp.Or(decoder.Decode(&top), decoder.Decode(&second)); {
	case err == nil && !isNull(second.Content[0]):
		return nil, errorAt(&second, "a second document begins: join it with the first")
	case err != nil && strings.Contains(err.Error(), "anchor"):
		return nil, errors.New("a value begins with *, and is no alias of an earlier one: put it in quotes")
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	}
	r := &rules{accounts: map[string]*Principal{}}
	if len(top.Content) > 0 {
		err := readKeys(top.Content[0], map[string]reader{
			"globalWhiteRemoteAddresses": eachOf(r.trusted.read), "accounts": eachOf(r.readAccount),
			"dataVersion": func(*yaml.Node) error { return nil }, // mqadmin adds this key.
		})
		if err != nil {
			return nil, err
		}
	}
	if len(r.accounts)+len(r.trusted) == 0 {
		return nil, errors.New("it has no accounts")
	}
	return r, nil
}

func (r *rules) readAccount(n *yaml.Node) error {
	a := &Principal{topics: rights{byName: map[string]right{}}, groups: rights{byName: map[string]right{}}}
	err := readKeys(n, map[string]reader{
		"accessKey":          text(func(s string) error { a.name = s; return nil }),
		"secretKey":          text(func(s string) error { a.secret = []byte(s); return nil }),
		"admin":              text(boolean("admin", &a.admin)),
		"metrics":            text(boolean("metrics", &a.metrics)),
		"whiteRemoteAddress": eachOf(a.unsigned.read),
		"defaultTopicPerm":   text(a.topics.setFallback),
		"defaultGroupPerm":   text(a.groups.setFallback),
		"topicPerms":         eachOf(text(a.addTopic)),
		"groupPerms":         eachOf(text(a.addGroup)),
	})
	switch {
	case err != nil:
		return err
	case a.name == "" || len(a.secret) == 0:
		return errorAt(n, "the account needs an accessKey and a secretKey; one that begins with #, ! or & needs quotes")
	case r.accounts[a.name] != nil:
		return errorAt(n, "an earlier account has the same accessKey")
	}
	if err := a.checkSecret(); err != nil {
		return errorAt(n, "%v", err)
	}
	r.accounts[a.name] = a
	return nil
}

func boolean(key string, value *bool) func(string) error {
	return func(word string) error {
		switch strings.ToLower(strings.TrimSpace(word)) {
		case "true", "yes", "on":
			*value = true
		case "false", "no", "off":
		default:
			return errors.New(key + " is neither true nor false")
		}
		return nil
	}
}

// addTopic takes a retry topic for its group, as RocketMQ does.
func (p *Principal) addTopic(entry string) error {
	if ofGroup, ok := strings.CutPrefix(strings.TrimSpace(entry), record.RetryPrefix); ok {
		return p.addGroup(ofGroup)
	}
	return p.topics.add(entry, record.CheckTopic, pub|sub)
}

func (p *Principal) addGroup(entry string) error { return p.groups.add(entry, record.CheckGroup, sub) }

func (r *rights) add(entry string, checkName func(string) error, meaningful right) error {
	name, words, ok := strings.Cut(entry, "=")
	if name = strings.TrimSpace(name); !ok || checkName(name) != nil {
		return errors.New("give name=RIGHT, where the name has only letters, digits, %, |, _ and -; there are no wildcards")
	}
	given, err := parseRight(words)
	given &= meaningful
	if earlier, ok := r.byName[name]; err == nil && ok && earlier != given {
		err = errors.New("the account already has another right on this name")
	}
	r.byName[name] = given
	return err
}

func (r *rights) setFallback(words string) (err error) {
	r.fallback, err = parseRight(words)
	return err
}

func parseRight(words string) (right, error) {
	switch strings.ToUpper(strings.Join(strings.Fields(words), "")) {
	case "DENY":
		return 0, nil
	case "PUB":
		return pub, nil
	case "SUB":
		return sub, nil
	case "PUB|SUB", "SUB|PUB":
		return pub | sub, nil
	}
	return 0, errors.New("a right is DENY, PUB, SUB or PUB|SUB")
}

// A reader takes a node that is neither null nor an alias.
type reader func(*yaml.Node) error

func (read reader) ifGiven(n *yaml.Node) error {
	if n = cmp.Or(n.Alias, n); isNull(n) {
		return nil
	}
	return read(n)
}

func isNull(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && (n.Value == "" || n.ShortTag() == "!!null")
}

// readKeys knows a mapping's keys in any letter case.
func readKeys(n *yaml.Node, readers map[string]reader) error {
	names, values := slices.Sorted(maps.Keys(readers)), map[string]yaml.Node{}
	if n.Decode(&values) != nil { // Decode also follows << to merged mappings.
		return errorAt(n, "expected the keys %s, each at most once; is the indentation right?", strings.Join(names, ", "))
	}
	seen := map[int]bool{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key]
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, strings.TrimSpace(key)) })
		if i < 0 || seen[i] {
			return errorAt(&value, "the key is repeated, or is none of %s", strings.Join(names, ", "))
		}
		if err := readers[names[i]].ifGiven(&value); err != nil {
			return err
		}
		seen[i] = true
	}
	return nil
}

// eachOf reads a list, or one entry in its place.
func eachOf(read reader) reader {
	return func(n *yaml.Node) error {
		if n.Kind != yaml.SequenceNode {
			return read(n)
		}
		for _, entry := range n.Content {
			if err := read.ifGiven(entry); err != nil {
				return err
			}
		}
		return nil
	}
}

func text(take func(string) error) reader {
	return func(n *yaml.Node) error {
		if n.Kind != yaml.ScalarNode {
			return errorAt(n, "expected text, not a list or keys: put it in quotes, or check the indentation")
		}
		value := n.Value
		if n.Style == 0 { // YAML itself leaves the spaces of other scripts
			value = strings.TrimSpace(value)
		}
		if err := take(value); err != nil {
			return errorAt(n, "%v", err)
		}
		return nil
	}
}
