package broker

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/uringmq/uringmq/internal/broker/groupconfig"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// This file has the requests that make many topics or groups. A list with an invalid entry changes nothing.
// One that meets a limit, or a failing disk, says how far it got, and can be sent again.

// maxListEntries bounds how long one request keeps its connection busy.
const maxListEntries = 10_000

func checkListLength(entries int) error {
	if entries == 0 || entries > maxListEntries {
		return wire.Errorf(wire.BadParameter, "the list has %d entries: it must have 1 to %d", entries, maxListEntries)
	}
	return nil
}

// stoppedAt names the entry that failed, and keeps the error's code and cause.
func stoppedAt(kind, name string, done int, err error) error {
	failure, cause := classify(err)
	const format = "%s %.255q: %s (%d of the list are done)"
	if cause == "" {
		return wire.Errorf(failure.Code, format, kind, name, failure.Remark, done)
	}
	return overLimit(cause, failure.Code, format, kind, name, failure.Remark, done)
}

func (s *session) createTopics(request *wire.Command) error {
	var body struct {
		List []topicConfig `json:"topicConfigList"`
	}
	if err := cmp.Or(decodeBody(request, &body), checkListLength(len(body.List))); err != nil {
		return err
	}
	for _, t := range body.List {
		if err := checkListedTopic(t); err != nil {
			return stoppedAt("topic", t.Name, 0, err)
		}
	}
	for done, t := range body.List {
		s.patience.reset() // each waits for the disk
		if err := s.putTopic(t.Name, t.Config, attributeChanges(t.Config)); err != nil {
			return stoppedAt("topic", t.Name, done, err)
		}
	}
	return s.reply(request, nil)
}

func checkListedTopic(t topicConfig) error {
	if err := record.CheckTopic(t.Name); err != nil {
		return wire.Errorf(wire.BadParameter, "%v", err)
	}
	return cmp.Or(checkTopicConfig(t.Config), changeAttributes(map[string]string{}, attributeChanges(t.Config)))
}

// attributeChanges spells a listed topic's attributes as one topic's request does. A name without
// a sign, as exportMetadata writes it, is set.
func attributeChanges(config topics.Config) string {
	var changes []string
	for name, value := range config.Attributes {
		if !strings.HasPrefix(name, "-") {
			name = "+" + strings.TrimPrefix(name, "+") + "=" + value
		}
		changes = append(changes, name)
	}
	return strings.Join(changes, ",")
}

func (s *session) putGroups(request *wire.Command) error {
	var body struct {
		List []json.RawMessage `json:"groupConfigList"`
	}
	if err := cmp.Or(decodeBody(request, &body), checkListLength(len(body.List))); err != nil {
		return err
	}
	configs := make([]*groupconfig.Config, len(body.List))
	for i, text := range body.List {
		var err error
		if configs[i], err = groupconfig.Parse(text); err != nil {
			var named groupconfig.Config
			_ = json.Unmarshal(text, &named) // for as much of the name as there is
			return stoppedAt("group", named.Name, 0, err)
		}
	}
	var last store.Receipt
	for done, config := range configs {
		s.patience.reset()
		ticket, err := s.applyGroup(config)
		if err != nil {
			return stoppedAt("group", config.Name, done, err)
		}
		if ticket != (store.Receipt{}) {
			last = ticket
		}
	}
	s.replyOnceStored(request, last)
	return nil
}
