package grpc

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// What RocketMQ's proxy tells its clients.
const (
	sendAttempts                  = 3
	firstSendPause, lastSendPause = 10 * time.Millisecond, time.Second
	pushBatchSize                 = 32
)

// applySettings takes in a client's role, and completes its settings with the broker's. Clients adopt even the zeros among those.
func (r *call) applySettings(settings *api.Settings) error {
	isConsumer, err := checkClientType(settings.GetClientType())
	if err != nil {
		return err
	}
	var next role
	switch {
	case !isConsumer && settings.GetPublishing() != nil:
		next.topics, err = r.completeProducer(settings)
	case isConsumer && settings.GetSubscription() != nil:
		next.consumer, err = r.completeConsumer(settings)
	default:
		err = api.Code_BAD_REQUEST.Errorf("the settings lack the part for a client of type %v", settings.GetClientType())
	}
	if err != nil {
		return err
	}
	settings.Metric = &api.Metric{On: false}
	ctx := r.timeout.begin()
	return r.client.changeRole(ctx, r.user, func(old role) role {
		// Java lists only the topics that its builder was given, and may have sent transactions to others.
		if !isConsumer && len(old.topics) <= maxLearntTopics {
			next.topics = distinct(append(next.topics, old.topics...))
		}
		return next
	})
}

func distinct(names []string) (kept []string) {
	seen := map[string]bool{}
	for _, name := range names {
		if !seen[name] {
			seen[name], kept = true, append(kept, name)
		}
	}
	return kept
}

func (r *call) completeProducer(settings *api.Settings) (topics []string, err error) {
	publishing := settings.GetPublishing()
	for _, topic := range publishing.GetTopics() {
		name, err := topicName(topic)
		if err != nil {
			return nil, err
		}
		topics = append(topics, name)
	}
	publishing.MaxBodySize, publishing.ValidateMessageType = int32(r.settings.MaxMessageSize), true
	settings.BackoffPolicy = exponential(cmp.Or(max(settings.GetBackoffPolicy().GetMaxAttempts(), 0), sendAttempts), firstSendPause, lastSendPause, 2)
	return topics, nil
}

func (r *call) completeConsumer(settings *api.Settings) (none groups.Declaration, err error) {
	subscription := settings.GetSubscription()
	group, err := groupName(subscription.GetGroup())
	if err != nil {
		return none, err
	}
	config, err := r.broker.Groups.Config(r.user, group)
	if err != nil && errs.KindOf(err) == errs.Unauthorized {
		return none, err
	} else if err != nil { // The group may be made later. Until then each receive says why it is missing.
		if config, err = groups.ParseConfig([]byte(`{"groupName":"` + group + `"}`)); err != nil {
			return none, err
		}
	}
	filters := make([]groups.Subscription, len(subscription.GetSubscriptions()))
	for i, entry := range subscription.GetSubscriptions() {
		if filters[i], err = subscriptionTo(entry.GetTopic(), entry.GetExpression()); err != nil {
			return none, err
		}
		if err := r.client.checkFilter(&filters[i]); err != nil {
			return none, err
		}
	}
	subscription.Fifo, subscription.ReceiveBatchSize = new(config.Orderly), new(int32(pushBatchSize))
	subscription.LongPollingTimeout = durationpb.New(maxPollTime)
	settings.BackoffPolicy = r.understood(retryPolicy(config, r.settings.DelayLevels))
	return declare(group, settings.GetClientType() == api.ClientType_PUSH_CONSUMER, filters), nil
}

func topicName(topic *api.Resource) (string, error) {
	if err := record.CheckTopic(topic.GetName()); err != nil {
		return "", api.Code_ILLEGAL_TOPIC.Errorf("%v", err)
	}
	if len(topic.GetResourceNamespace()) > maxEchoedLength {
		return "", api.Code_ILLEGAL_TOPIC.Errorf("the topic's namespace has more than the limit of %d bytes", maxEchoedLength)
	}
	return topic.GetName(), nil
}

func groupName(group *api.Resource) (string, error) {
	name := group.GetName()
	if err := record.CheckGroup(name); err != nil {
		return "", api.Code_ILLEGAL_CONSUMER_GROUP.Errorf("%v", err)
	}
	return name, nil
}

func subscriptionTo(topic *api.Resource, filter *api.FilterExpression) (s groups.Subscription, err error) {
	switch filter.GetType() {
	case api.FilterType_FILTER_TYPE_UNSPECIFIED, api.FilterType_TAG:
		s.Type, s.Expression = "TAG", cmp.Or(filter.GetExpression(), "*")
	case api.FilterType_SQL:
		s.Type, s.Expression = "SQL92", filter.GetExpression()
	default:
		return s, api.Code_ILLEGAL_FILTER_EXPRESSION.Errorf("filters of type %v are not supported: filter by tag or SQL92", filter.GetType())
	}
	s.Topic, err = topicName(topic)
	return s, err
}
