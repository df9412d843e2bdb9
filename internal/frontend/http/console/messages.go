package console

import (
	"cmp"
	"strings"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/explain"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	// maxProperties bounds those that are shown of a message, and maxValueBytes each name, value, tag and list of keys.
	maxProperties = 64
	maxValueBytes = 1 << 10
)

type found struct {
	// Messages has the newest first. AtLimit says that older ones may have the key too.
	Messages []message `json:"messages"`
	AtLimit  bool      `json:"at_limit"`
}

type message struct {
	explain.Story
	// Content is nil if the record is gone.
	Content *content `json:"content,omitempty"`
}

type content struct {
	BornHost string `json:"born_host"`
	// Properties are pairs of name and value. Omitted counts those beyond the limit.
	Properties [][2]string `json:"properties"`
	Omitted    int         `json:"omitted"`
	Body       body        `json:"body"`
}

// messages finds those with a key or an id, and tells what has become of each.
func messages(q *query) (found, error) {
	b, err := q.broker()
	if err != nil {
		return found{}, err
	}
	s := search{q, b}
	request := broker.ExplainRequest{Topic: strings.TrimSpace(q.params.Get("topic")), Key: strings.TrimSpace(q.params.Get("key"))}
	if request.Topic == "" {
		if request.Topic, err = s.topicOf(request.Key); err != nil {
			return found{}, err
		}
	}
	stories, err := b.Messages.Explain(q.ctx, q.user, request)
	if err != nil {
		return found{}, err
	}
	result := found{Messages: make([]message, len(stories)), AtLimit: len(stories) >= explain.MaxStories}
	for i, story := range stories {
		c, err := s.contentOf(&story)
		if err != nil {
			return found{}, err
		}
		result.Messages[len(stories)-1-i] = message{escapeStory(story), c}
	}
	return result, nil
}

type search struct {
	*query
	broker *broker.Broker
}

// readAt lends use the record at a log offset. If there is none, or the user may not read it, it does not call use.
func (s search) readAt(logOffset int64, use func(record.Record)) error {
	var out store.Records
	defer out.Release()
	err := s.broker.Messages.ReadAt(s.ctx, s.user, logOffset, &out)
	if err == nil {
		return mapped.Guard(func() { use(out.List[0]) })
	}
	if kind := errs.KindOf(err); kind == errs.MessageNotFound || kind == errs.Unauthorized {
		return nil
	}
	return err
}

// topicOf finds that of an offset id. Its error is the same for a message that the user may not read as for none.
func (s search) topicOf(id string) (topic string, err error) {
	if host, logOffset, ok := record.ParseOffsetID(id); ok {
		err = s.readAt(logOffset, func(r record.Record) {
			if r.StoreHost() == host {
				topic = string(r.Topic())
			}
		})
	}
	if topic == "" {
		return "", cmp.Or(err, errs.Invalid.Errorf("give the topic too: only the offset id of a stored message can be found without one"))
	}
	return topic, nil
}

func (s search) contentOf(story *explain.Story) (c *content, err error) {
	_, logOffset, ok := record.ParseOffsetID(story.ID)
	if !ok {
		return nil, nil
	}
	// The id of a timer or a transaction names an earlier record, which can expire before the one in the queue.
	if story.Queue != nil && story.Offset != nil {
		q, err := s.broker.Topics.Queue(s.user, []byte(story.Topic), int64(*story.Queue))
		if err != nil {
			return nil, err
		}
		excerpt, err := q.Excerpt(s.ctx, *story.Offset, 1)
		if err != nil || len(excerpt.Entries) == 0 {
			return nil, err
		}
		logOffset = excerpt.Entries[0].LogOffset
	}
	err = s.readAt(logOffset, func(r record.Record) { c = newContent(r) })
	return c, err
}

// newContent copies all that it keeps of the record.
func newContent(r record.Record) *content {
	c := &content{BornHost: r.BornHost().String(), Properties: [][2]string{}, Body: bodyOf(r)}
	for name, value := range r.Properties().All() {
		if len(c.Properties) == maxProperties {
			c.Omitted++
			continue
		}
		c.Properties = append(c.Properties, [2]string{line(string(name), maxValueBytes), line(string(value), maxValueBytes)})
	}
	return c
}

// escapeStory covers the sentences too, since they quote tags and filters.
func escapeStory(s explain.Story) explain.Story {
	escapeFinding := func(f *explain.Finding) { f.Text, f.Advice = escape.Line(f.Text), escape.Line(f.Advice) }
	for _, text := range []*string{&s.Broker, &s.ID, &s.UniqueKey, &s.Tag, &s.Keys} {
		*text = line(*text, maxValueBytes)
	}
	escapeFinding(&s.Finding)
	for i := range s.Groups {
		escapeFinding(&s.Groups[i].Finding)
	}
	return s
}
