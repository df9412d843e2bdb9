package remoting

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
)

// This file has the requests that make many topics or groups. A list with an invalid entry changes nothing.
// One that meets a limit, or a failing disk, says how far it got, and can be sent again.

// maxListEntries bounds how long one request keeps its connection busy.
const maxListEntries = 10_000

func checkListLength(entries int) error {
	if entries == 0 || entries > maxListEntries {
		return errs.Invalid.Errorf("the list has %d entries: it must have 1 to %d", entries, maxListEntries)
	}
	return nil
}

// stoppedAt names the entry that failed, and keeps the error's kind.
func stoppedAt(what, name string, done int, err error) error {
	typed := errs.From(err)
	return typed.Kind.Errorf("%s %.255q: %v (%d of the list are done)", what, name, typed, done)
}

func createTopics(s *session, r request, _ broker.Status) error {
	var body struct {
		List []topicConfig `json:"topicConfigList"`
	}
	if err := cmp.Or(decodeBody(r, &body), checkListLength(len(body.List))); err != nil {
		return err
	}
	changes := make([]broker.TopicChange, len(body.List))
	for i, t := range body.List {
		changes[i] = broker.TopicChange{Name: t.Name, Config: t.Config}
		if err := cmp.Or(parseAttributes(&changes[i], attributeList(t.Attributes)), changes[i].Check()); err != nil {
			return stoppedAt("topic", t.Name, 0, err)
		}
	}
	for done := range changes {
		s.deadline.reset() // Each waits for the disk.
		if err := s.broker.Topics.Put(&s.deadline, r.user, &changes[done]); err != nil {
			return stoppedAt("topic", changes[done].Name, done, err)
		}
	}
	return s.respond(r, nil)
}

// attributeList spells a listed topic's attributes as one topic's request does. A name without
// a sign, as exportMetadata writes it, is set.
func attributeList(attributes map[string]string) string {
	var entries []string
	for name, value := range attributes {
		if !strings.HasPrefix(name, "-") {
			name = "+" + strings.TrimPrefix(name, "+") + "=" + value
		}
		entries = append(entries, name)
	}
	return strings.Join(entries, ",")
}

func putGroups(s *session, r request, _ broker.Status) error {
	var body struct {
		List []json.RawMessage `json:"groupConfigList"`
	}
	if err := cmp.Or(decodeBody(r, &body), checkListLength(len(body.List))); err != nil {
		return err
	}
	configs := make([]*groups.Config, len(body.List))
	for i, text := range body.List {
		var err error
		if configs[i], err = groups.ParseConfig(text); err != nil {
			var named groups.Config
			_ = json.Unmarshal(text, &named) // This gets as much of the name as there is.
			return stoppedAt("group", named.Name, 0, err)
		}
	}
	var last broker.Receipt
	for done, config := range configs {
		s.deadline.reset()
		receipt, err := s.broker.Groups.Put(&s.deadline, r.user, config)
		if err != nil {
			return stoppedAt("group", config.Name, done, err)
		}
		last = cmp.Or(receipt, last)
	}
	s.respondOnceStored(r, last)
	return nil
}
