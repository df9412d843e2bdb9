package broker

import (
	"context"
	"fmt"

	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// maxEntries bounds the entries of a queue in one answer.
const maxEntries = 1024

type queueEntry struct {
	LogOffset int64  `json:"physicOffset"`
	Size      int32  `json:"physicSize"`
	TagCode   int32  `json:"tagsCode"`
	Note      string `json:"msg,omitempty"`
}

type queueExcerpt struct {
	Min          int64                `json:"minQueueIndex"`
	Max          int64                `json:"maxQueueIndex"`
	Entries      []queueEntry         `json:"queueData,omitempty"`
	Subscription *groups.Subscription `json:"subscriptionData,omitempty"`
	Note         string               `json:"filterData,omitempty"`
}

// queueEntries answers with only the queue's bounds if the index is outside them.
func (s *session) queueEntries(request *wire.Command) error {
	args, header := wire.Args{Command: request}, request.Header
	from, count := args.Int("index", 64), args.Int("count", 32)
	t, q, err := s.queue(&args)
	if err != nil {
		return err
	}
	if count < 1 || count > maxEntries {
		return wire.Errorf(wire.BadParameter, "count is %d: it must be 1 to %d", count, maxEntries)
	}
	var excerpt queueExcerpt
	if group := string(request.Field("consumerGroup")); group != "" {
		excerpt.Note = fmt.Sprintf("no member of group %.255q subscribes to topic %s", group, t.Name())
		for _, subscription := range s.consumers.Describe(group).Subscriptions {
			if subscription.Topic == t.Name() {
				excerpt.Subscription, excerpt.Note = &subscription, ""
			}
		}
	}
	return s.listLater(header, func() (_ []byte, err error) {
		if excerpt.Min, excerpt.Max, err = q.Bounds(context.Background()); err != nil || from < excerpt.Min || from >= excerpt.Max {
			return wire.AppendJSON(nil, excerpt), err
		}
		entries, err := q.Entries(from, int(count))
		for _, e := range entries {
			entry := queueEntry{LogOffset: e.LogOffset, Size: e.Size, TagCode: e.TagCode}
			if e.IsGap() {
				entry = queueEntry{LogOffset: -1, Note: "no message has this offset"}
			}
			excerpt.Entries = append(excerpt.Entries, entry)
		}
		return wire.AppendJSON(nil, excerpt), err
	})
}
