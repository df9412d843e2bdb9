package display

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/admin"
)

// Topics has a row for each topic.
var Topics = Layout[admin.Topic]{
	[]string{"TOPIC", "BROKERS", "QUEUES", "MESSAGES", "LAST WRITE", "GROUPS"},
	func(t admin.Topic) []string {
		return []string{t.Name, strings.Join(t.Brokers, ","), decimal(t.Queues), decimal(t.Messages), timeCell(t.LastWrite), strings.Join(t.Groups, ",")}
	},
}

// Queues has a row for each queue.
var Queues = Layout[admin.Queue]{
	[]string{"BROKER", "QUEUE", "FIRST", "END", "MESSAGES", "LAST WRITE"},
	func(q admin.Queue) []string {
		return []string{q.Broker, decimal(q.Queue), decimal(q.First), decimal(q.End), decimal(q.Messages), timeCell(q.LastWrite)}
	},
}

// TopicLags has a row for each group's lag in a topic.
var TopicLags = Layout[admin.TopicLag]{
	[]string{"GROUP", "TOPIC", "CONSUMERS", "LAG", "WAITING", "HELD", "LOST", "NOTE"},
	func(l admin.TopicLag) []string {
		return append([]string{l.Group, l.Topic, decimal(l.Consumers)}, backlogCells(l.Backlog)...)
	},
}

// QueueLags has a row for each group's lag in a queue.
var QueueLags = Layout[admin.QueueLag]{
	[]string{"TOPIC", "BROKER", "QUEUE", "COMMITTED", "END", "LAG", "WAITING", "HELD", "LOST", "NOTE"},
	func(l admin.QueueLag) []string {
		return append([]string{l.Topic, l.Broker, decimal(l.Queue), decimal(l.Committed), decimal(l.End)}, backlogCells(l.Backlog)...)
	},
}

func backlogCells(b admin.Backlog) []string {
	pop := fmt.Sprintf("POP, %d in flight", b.InFlight)
	return []string{decimal(b.Lag), ageCell(b.Oldest), decimal(b.Held), decimal(b.Lost), backlogNote(b, pop)}
}

// backlogNote says pop of a group that consumes by POP.
func backlogNote(b admin.Backlog, pop string) string {
	var notes []string
	if b.Conflict {
		notes = append(notes, "its members subscribe differently")
	}
	switch {
	case b.Pop:
		notes = append(notes, pop)
	case b.Broadcast:
		notes = append(notes, "broadcast, so only its members know their offsets")
	case b.Uncommitted:
		notes = append(notes, "it has never committed")
	}
	return strings.Join(notes, "; ")
}

// Moves has a row for each queue that a reset moves.
var Moves = Layout[admin.Move]{
	[]string{"BROKER", "QUEUE", "OLD", "NEW", "LAG"},
	func(m admin.Move) []string {
		var old string
		if m.Old != nil {
			old = decimal(*m.Old)
		}
		return []string{m.Broker, decimal(m.Queue), old, decimal(m.New), decimal(m.Lag)}
	},
}

// Found has a row for each message that a search found.
var Found = Layout[admin.Message]{
	[]string{"TOPIC", "BROKER", "QUEUE", "OFFSET", "STORED", "ID", "TAG", "KEYS", "BODY"},
	func(m admin.Message) []string {
		return []string{
			m.Topic, m.Broker, decimal(m.Queue), offsetCell(m), timeCell(m.StoreTime), m.ID,
			m.Properties[record.PropertyTag], m.Properties[record.PropertyKeys], bodyCell(m),
		}
	},
}

func offsetCell(m admin.Message) string {
	if m.Pending {
		return "pending"
	}
	return decimal(m.Offset)
}

// DeadLetters has a row for each dead letter.
var DeadLetters = Layout[admin.Message]{
	[]string{"BROKER", "OFFSET", "DIED", "TOPIC", "TRIES", "UNIQUE KEY", "KEYS", "BODY"},
	func(m admin.Message) []string {
		return []string{
			m.Broker, decimal(m.Offset), timeCell(m.StoreTime), m.Properties[record.PropertyRetryTopic], decimal(m.Reconsumed),
			m.Properties[record.PropertyUniqueKey], m.Properties[record.PropertyKeys], bodyCell(m),
		}
	},
}

// GivenUp has a row for each transaction whose checks have run out.
var GivenUp = Layout[admin.Message]{
	[]string{"BROKER", "OFFSET", "GIVEN UP", "TOPIC", "GROUP", "UNIQUE KEY", "KEYS", "BODY"},
	func(m admin.Message) []string {
		return []string{
			m.Broker, decimal(m.Offset), timeCell(m.StoreTime), m.Properties[record.PropertyRealTopic], m.Properties[record.PropertyProducerGroup],
			m.Properties[record.PropertyUniqueKey], m.Properties[record.PropertyKeys], bodyCell(m),
		}
	},
}

// Undecided has a row for each undecided transaction.
var Undecided = Layout[admin.Message]{
	[]string{"BROKER", "ID", "SENT", "TOPIC", "GROUP", "CHECKS", "KEYS", "BODY"},
	func(m admin.Message) []string {
		return []string{
			m.Broker, m.ID, timeCell(time.UnixMilli(m.BornMillis)), m.Topic, m.Properties[record.PropertyProducerGroup],
			m.Properties[record.PropertyChecks], m.Properties[record.PropertyKeys], bodyCell(m),
		}
	},
}

// Timers has a row for each pending timer.
var Timers = Layout[admin.Message]{
	[]string{"DUE", "BROKER", "TOPIC", "QUEUE", "UNIQUE KEY", "TAG", "KEYS", "BODY"},
	func(m admin.Message) []string {
		return []string{
			timeCell(m.Due), m.Broker, m.Topic, decimal(m.Queue), m.Properties[record.PropertyUniqueKey],
			m.Properties[record.PropertyTag], m.Properties[record.PropertyKeys], bodyCell(m),
		}
	},
}

func ageCell(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return max(time.Since(t), 0).Truncate(time.Second).String()
}

func decimal[T int | int32 | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

// timeCell is in the form that the time flags take.
func timeCell(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}

// bodyCell is the start of a message's body.
func bodyCell(m admin.Message) string {
	const shown = 60
	switch {
	case m.BodyError != "":
		return "(" + m.BodyError + ")"
	case m.Body == nil:
		return fmt.Sprintf("(%d bytes, not text)", len(m.BodyBase64))
	}
	start := fmt.Sprintf("%.*s", shown, *m.Body)
	if len(start) < len(*m.Body) {
		start += "…"
	}
	return start
}
