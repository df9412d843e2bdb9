package display

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/tools/admin"
)

// Topic prints a topic's description: in sections, or as one JSON object.
func Topic(t *Table, d *admin.TopicDescription) error {
	if t.IsJSON() {
		return t.json.Encode(d)
	}
	messages := decimal(d.Messages)
	if d.Stranded > 0 {
		messages += ", of which " + decimal(d.Stranded) + " in queues that were taken away"
	}
	return cmp.Or(
		summarize(t, fact{"Topic", d.Name}, fact{"Messages", messages},
			fact{"Pending timers", countCell(d.Timers)}, fact{"Undecided transactions", countCell(d.Transactions)}),
		section(t, "Settings", topicShares, d.Brokers),
		section(t, "Queues", Queues, d.Queues),
		section(t, "Groups", groupProgress, d.Groups),
	)
}

var topicShares = Layout[admin.TopicShare]{
	[]string{"BROKER", "READ QUEUES", "WRITE QUEUES", "PERMISSION", "TYPE", "ORDERED"},
	func(s admin.TopicShare) []string {
		return []string{s.Broker, decimal(s.ReadQueues), decimal(s.WriteQueues), string(s.Permission), s.MessageType, strconv.FormatBool(s.Ordered)}
	},
}

var groupProgress = Layout[admin.TopicLag]{
	[]string{"GROUP", "TOPIC", "MEMBERS", "LAG", "IN FLIGHT", "WAITING", "HELD", "LOST", "NOTE"},
	func(l admin.TopicLag) []string {
		return []string{
			l.Group, l.Topic, decimal(l.Consumers), decimal(l.Lag), decimal(l.InFlight),
			ageCell(l.Oldest), decimal(l.Held), decimal(l.Lost), backlogNote(l.Backlog, "POP"),
		}
	},
}

// Group prints a group's description: in sections, or as one JSON object.
func Group(t *Table, d *admin.GroupDescription) error {
	if t.IsJSON() {
		return t.json.Encode(d)
	}
	members := strconv.Itoa(len(d.Members))
	if d.Broadcast {
		members += ", broadcast"
	}
	if len(d.Conflicts) > 0 {
		members += ", which subscribe differently to " + strings.Join(d.Conflicts, ", ")
	}
	var subscriptions []memberSubscription
	for _, m := range d.Members {
		for _, s := range m.Subscriptions {
			subscriptions = append(subscriptions, memberSubscription{m.ID, s})
		}
	}
	return cmp.Or(
		summarize(t, fact{"Group", d.Name}, fact{"Members", members}, fact{"Lag", decimal(d.Lag)}, fact{"In flight", decimal(d.InFlight)},
			fact{"Due retries", decimal(d.DueRetries)}, fact{"Pending retries", countCell(d.PendingRetries)}, fact{"Dead letters", countCell(d.DeadLetters)}),
		section(t, "Settings", groupShares, d.Brokers),
		section(t, "Members", groupMembers, d.Members),
		section(t, "Subscriptions", memberSubscriptions, subscriptions),
		section(t, "Topics", groupProgress, d.Topics),
	)
}

var groupShares = Layout[admin.GroupShare]{
	[]string{"BROKER", "RETRIES", "ORDERED", "CONSUME", "POP MODE IN"},
	func(s admin.GroupShare) []string {
		return []string{s.Broker, decimal(s.Retries), strconv.FormatBool(s.Ordered), admin.OnOff(s.Consume), strings.Join(s.PopTopics, ",")}
	},
}

var groupMembers = Layout[admin.Member]{
	[]string{"CLIENT", "ADDRESS", "PROTOCOL", "LANGUAGE", "VERSION", "BROKERS"},
	func(m admin.Member) []string {
		return []string{m.ID, m.Address, m.Protocol, m.Language, m.Version, strings.Join(m.Brokers, ",")}
	},
}

type memberSubscription struct {
	member string
	admin.Subscription
}

var memberSubscriptions = Layout[memberSubscription]{
	[]string{"CLIENT", "TOPIC", "TYPE", "FILTER"},
	func(s memberSubscription) []string { return []string{s.member, s.Topic, s.Type, s.Expression} },
}

// Groups has a row for each consumer group.
var Groups = Layout[admin.Group]{
	[]string{"GROUP", "BROKERS", "MEMBERS", "LAG", "DEAD LETTERS", "CONSUME", "TOPICS", "NOTE"},
	func(g admin.Group) []string {
		return []string{
			g.Name, strings.Join(g.Brokers, ","), decimal(g.Members), decimal(g.Lag), countCell(g.DeadLetters), admin.OnOff(g.Consume),
			strings.Join(g.Topics, ","), backlogNote(admin.Backlog{Conflict: g.Conflict}, ""),
		}
	},
}

func countCell(count *int64) string {
	if count == nil {
		return "unknown"
	}
	return decimal(*count)
}
