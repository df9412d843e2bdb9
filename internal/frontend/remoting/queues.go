package remoting

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// findQueue returns the queue that a request names, unless args has found a bad field.
func findQueue(s *session, r request, args *wire.Args) (broker.Queue, error) {
	id := args.Int("queueId", 32)
	if args.Err != nil {
		return broker.Queue{}, args.Err
	}
	return s.broker.Topics.Queue(r.user, r.Field("topic"), id)
}

// describeQueue takes the requests for one figure of a queue.
func describeQueue(s *session, r request) error {
	args, upper := r.args(), r.Is("boundaryType", "UPPER")
	var at int64
	if r.Code == wire.SearchOffsetByTime {
		at = args.Int("timestamp", 64)
	}
	q, err := findQueue(s, r, &args)
	if err != nil {
		return err
	}
	return s.query(r, func() error {
		ctx := context.Background()
		oldest, end, err := q.Bounds(ctx)
		name, value := "offset", end
		switch code := r.header.Code; {
		case err != nil:
		case code == wire.GetMinOffset:
			value = oldest
		case code == wire.GetEarliestStoreTime:
			value, err = q.StoreTime(ctx, oldest, s.results.lend)
			name, value = "timestamp", cmp.Or(value, -1)
		case code == wire.SearchOffsetByTime && upper:
			value, err = q.Search(ctx, min(at, 1<<62)+1)
			value = max(value-1, oldest)
		case code == wire.SearchOffsetByTime:
			value, err = q.Search(ctx, at)
		}
		if err != nil {
			return err
		}
		return s.write(r.header, nil, intField(name, value))
	})
}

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

func queueEntries(s *session, r request) error {
	args := r.args()
	from, count := args.Int("index", 64), args.Int("count", 32)
	q, err := findQueue(s, r, &args)
	if err != nil {
		return err
	}
	var body queueExcerpt
	if name, topic := string(r.Field("consumerGroup")), string(r.Field("topic")); name != "" {
		group, err := s.broker.Groups.Describe(r.user, name)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(group.Subscriptions, func(s groups.Subscription) bool { return s.Topic == topic }); i >= 0 {
			body.Subscription = &group.Subscriptions[i]
		} else {
			body.Note = fmt.Sprintf("no member of group %.255q subscribes to topic %s", name, topic)
		}
	}
	return s.queryListing(r, func() ([]byte, error) {
		excerpt, err := q.Excerpt(context.Background(), from, count)
		body.Min, body.Max = excerpt.Oldest, excerpt.End
		for _, e := range excerpt.Entries {
			entry := queueEntry{LogOffset: e.LogOffset, Size: e.Size, TagCode: e.TagCode}
			if e.IsGap() {
				entry = queueEntry{LogOffset: -1, Note: "no message has this offset"}
			}
			body.Entries = append(body.Entries, entry)
		}
		return wire.AppendJSON(nil, body), err
	})
}
