package metrics

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/stats"
)

func (p *page) addRequests(m *stats.Meters) {
	latency := p.histogram("rocketmq_rpc_latency_milliseconds", "The time from a request's arrival to its response.", stats.LatencyBounds, float64(time.Millisecond))
	for _, requests := range m.Protocols {
		for o, counted := range requests.All() {
			result := "success" // This is about the exchange, whatever the response said.
			if o.OneWay {
				result = "oneway"
			}
			request, response := requests.Names(o)
			latency.add(counted, p.common.with("is_long_polling", strconv.FormatBool(o.Parked), "protocol_type", requests.Protocol,
				"request_code", request, "response_code", response, "result", result))
		}
	}
	waiting := p.gauge("rocketmq_processor_watermark", "Responses that wait for their commit (send), and reads that wait for their turn (pull).")
	waiting.add(m.AwaitingCommit.Load(), p.common.with("processor", "send"))
	waiting.add(m.AwaitingRead.Load(), p.common.with("processor", "pull"))

	refusals, byCause := p.counter("uringmq_refusals_total", "Requests and connections that were turned away."), m.Refusals.All()
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		refusals.add(byCause[cause], p.common.with("cause", cause))
	}
}

func (p *page) addBroker(report broker.Report, permission int, oldest storeTime) {
	p.gauge("rocketmq_broker_permission", "The broker's permission: 4 to read, plus 2 to write.").add(int64(permission), p.common)
	p.gauge("rocketmq_topic_number", "Topics that are stored.").add(int64(len(report.Topics)), p.common)
	p.gauge("rocketmq_consumer_group_number", "Consumer groups that are listed.").add(int64(len(report.Groups)), p.common)
	p.gauge("uringmq_parked_pulls", "Pulls that wait for new messages.").add(report.Parked, p.common)
	used := p.gauge("uringmq_state_memory_bytes", "The estimated memory of topics, groups and offsets (stored), and of members, locks, transactions and statistics (live).")
	limit := p.gauge("uringmq_state_memory_limit_bytes", "Their shares of --memory. New topics, groups and transactions are refused at three quarters.")
	stored, live := p.common.with("state", "stored"), p.common.with("state", "live")
	used.add(report.Stored.Used(), stored)
	used.add(report.Live.Used(), live)
	limit.add(report.Stored.Limit(), stored)
	limit.add(report.Live.Limit(), live)
	if oldest > 0 {
		p.gauge("rocketmq_storage_message_reserve_time_milliseconds", "The age of the oldest message that is kept.").add(oldest.age(), p.local())
	}

	producers := p.gauge("rocketmq_producer_connections", "Members of producer groups.")
	for l, count := range countLibraries(report.Producers...) {
		producers.add(count, l.labels(p.common))
	}
	consumers := p.gauge("rocketmq_consumer_connections", "Members of a consumer group.")
	for _, g := range report.Consumers {
		group := p.common.with("consume_mode", consumeMode(g.Type), "consumer_group", g.Group, "is_system", strconv.FormatBool(isSystemGroup(g.Group)))
		for l, count := range countLibraries(g) {
			consumers.add(count, l.labels(group))
		}
	}
}

// A library is a kind of client by its labels. Several versions may have one name.
type library struct{ language, protocol, version string }

func (l library) labels(base labels) labels {
	return base.with("language", l.language, "protocol_type", l.protocol, "version", l.version)
}

func countLibraries(groups ...broker.OnlineGroup) map[library]int64 {
	counts := map[library]int64{}
	for _, g := range groups {
		for _, m := range g.Members {
			counts[library{strings.ToLower(m.Language), m.Protocol, m.VersionName}]++
		}
	}
	return counts
}

func (p *page) addTopics(report broker.Report) {
	messages := p.counter("rocketmq_messages_in_total", "Messages that a topic has taken.")
	bytes := p.counter("rocketmq_throughput_in_total", "Bytes of the records that a topic has taken.")
	sizes := p.histogram("rocketmq_message_size", "The size of each send's record in bytes, or the mean of a batch's.", stats.SizeBounds, 1)
	timing := p.gauge("rocketmq_timing_messages", "Delayed messages, timers and retries that are not due yet.")
	undecided := p.gauge("rocketmq_half_messages", "Transactions that are undecided.")
	commits := p.counter("rocketmq_commit_messages_total", "Transactions that were committed.")
	rollbacks := p.counter("rocketmq_rollback_messages_total", "Transactions that were rolled back.")
	givenUp := p.counter("uringmq_transactions_given_up_total", "Transactions that were still undecided after their last check.")
	unreachable := p.gauge("uringmq_transactions_unreachable", "Overdue transactions about which no producer can be asked.")
	p.gauge("uringmq_transactions_awaiting_redrive", "Transactions that were given up, and that uringmq redrive has not sent back.").add(report.AwaitingRedrive, p.common)

	local := p.local()
	timers, halves := report.Store.PendingByTopic()
	for _, t := range report.Topics {
		for kind := range stats.MessageTypes {
			if flow := t.Puts.OfType(kind); flow != nil {
				l := p.common.with("is_system", strconv.FormatBool(isSystemTopic(t.Name())), "message_type", kind.String(), "topic", t.Name())
				messages.add(flow.Messages.Load(), l)
				bytes.add(flow.Bytes.Load(), l)
				sizes.add(&flow.Sizes, l)
			}
		}
		if timers[t.Topic] > 0 || t.Puts.OfType(stats.Delay) != nil {
			timing.add(timers[t.Topic], local.with("topic", t.Name()))
		}
		committed, rolledBack := t.Puts.Commits.Load(), t.Puts.Rollbacks.Load()
		if halves[t.Topic]+committed+rolledBack+t.Puts.GivenUp.Load() > 0 || t.Puts.OfType(stats.Transaction) != nil {
			l := p.common.with("topic", t.Name())
			undecided.add(halves[t.Topic], l)
			commits.add(committed, l)
			rollbacks.add(rolledBack, l)
			givenUp.add(t.Puts.GivenUp.Load(), l)
			unreachable.add(report.Unreachable[t.Name()], l)
		}
	}
}

func (p *page) addDeliveries(report broker.Report) {
	messages := p.counter("rocketmq_messages_out_total", "Messages that a group has pulled.")
	bytes := p.counter("rocketmq_throughput_out_total", "Bytes of the records that a group has pulled.")
	dead := p.counter("rocketmq_send_to_dlq_messages_total", "Messages that became a group's dead letters.")
	all := report.Traffic.AllGroupMeters()
	for _, pair := range slices.SortedFunc(maps.Keys(all), stats.Pair.Compare) {
		// A message that is sent back can name any topic, and a late pull can follow a deletion.
		if report.TopicMeters(pair.Topic) != nil {
			l, pulled := p.pair(pair), all[pair].Gets.Totals()
			messages.add(pulled.Messages, l)
			bytes.add(pulled.Bytes, l)
			dead.add(all[pair].Dead.Load(), l)
		}
	}
}

func (p *page) pair(pair stats.Pair) labels {
	return p.common.with("consumer_group", pair.Group, "is_system", strconv.FormatBool(isSystemTopic(pair.Topic) || isSystemGroup(pair.Group)), "topic", pair.Topic)
}
