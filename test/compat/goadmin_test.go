//go:build system && !race

package compat

import (
	"slices"

	"github.com/apache/rocketmq-client-go/v2/admin"

	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/test/harness"
)

// goAdmin checks the effect of each change, since the client ignores the response codes.
func goAdmin(a *app) {
	tool, err := admin.NewAdmin(admin.WithResolver(a.resolver()), admin.WithTls(a.deployment.tls != nil), admin.WithCredentials(a.deployment.goCredentials()))
	must(a, err)
	defer func() { must(a, tool.Close()) }()
	topic, broker := a.topic+"-made", a.deployment.broker
	isListed := func() bool {
		list, err := tool.FetchAllTopicList(a.Context())
		must(a, err)
		return slices.Contains(list.TopicList, topic)
	}
	must(a, tool.CreateTopic(a.Context(), admin.WithTopicCreate(topic), admin.WithBrokerAddrCreate(broker), admin.WithReadQueueNums(3), admin.WithWriteQueueNums(3)))
	harness.Eventually(a, "the topic is listed", isListed)
	queues, err := tool.FetchPublishMessageQueues(a.Context(), topic)
	must(a, err)
	a.equal("queues", len(queues), 3)
	clusters, err := tool.FetchClusterList(topic)
	must(a, err)
	a.equal("clusters", clusters, []string{node.DefaultCluster})

	a.limitRetries(5)
	groups, err := tool.GetAllSubscriptionGroup(a.Context(), broker, goTimeout)
	must(a, err)
	a.equal("the group's retries", groups.SubscriptionGroupTable[a.group].RetryMaxTimes, 5)

	must(a, tool.DeleteTopic(a.Context(), admin.WithTopicDelete(topic), admin.WithBrokerAddrDelete(broker)))
	a.equal("listed after its deletion", isListed(), false)
}
