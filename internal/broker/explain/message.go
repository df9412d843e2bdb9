package explain

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A Teller words the stories of one topic at one moment.
type Teller struct {
	Topic, Broker string
	Now           time.Time
}

// moment gives a time both as the commands take it, and from now.
func (t Teller) moment(unixMillis int64) string {
	at := time.UnixMilli(unixMillis)
	spelled, ahead := at.UTC().Format(time.RFC3339), at.Sub(t.Now).Round(time.Second)
	if ahead > 0 {
		return fmt.Sprintf("%s (in %v)", spelled, ahead)
	}
	return fmt.Sprintf("%s (%v ago)", spelled, -ahead)
}

func count[T int | int32 | int64](n T, noun string) string { return english.Plural(int(n), noun, "") }

func (t Teller) about(m *store.Trace) Story {
	labels := m.Properties.Labels()
	return Story{Topic: t.Topic, Broker: t.Broker, UniqueKey: string(labels.UniqueKey), Tag: string(labels.Tag), Keys: string(labels.SpacedKeys), Groups: []Fate{}}
}

// Message begins the story of a send, without its groups.
func (t Teller) Message(m *store.Trace) Story {
	s := t.about(m)
	s.ID, s.StoreTime = string(record.AppendOffsetID(nil, m.StoreHost, m.Handle)), time.UnixMilli(m.StoreTime).UTC()
	producers := m.Properties.Get(record.PropertyProducerGroup)
	switch m.Stage {
	case store.Queued:
		s.Queue, s.Offset = new(m.QueueID), new(m.QueueOffset)
		s.Finding = Finding{State: Stored, Text: fmt.Sprintf("It entered queue %d at offset %d, at %s.", m.QueueID, m.QueueOffset, t.moment(m.StoreTime))}
	case store.NotDue:
		s.Due = time.UnixMilli(m.Due).UTC()
		s.Finding = Finding{NotDue, fmt.Sprintf("It is not due yet. No group gets it before %s.", t.moment(m.Due)),
			"Wait. If that time is wrong, check the producer's delay and its clock."}
		if m.Due < t.Now.Add(-time.Second).UnixMilli() {
			s.Finding = Finding{NotDue, fmt.Sprintf("It came due at %s, and the broker has yet to put it into its queue.", t.moment(m.Due)),
				"Read the broker's log: deliveries wait while its disk is full or failing, or its replicas are away."}
		}
	case store.Recalled:
		s.Finding = Finding{Recalled, "It was delayed, and its producer recalled it before it was due. No group gets it.", "Send it again if it is still wanted."}
	case store.Undecided:
		s.Finding = Finding{Undecided, fmt.Sprintf("Its transaction is undecided: producer group %q has neither committed it nor rolled it back.", producers),
			fmt.Sprintf("Start a producer of that group, which the broker will ask. To decide it yourself: uringmq transactions --id %s --commit (or --rollback)", s.ID)}
	case store.RolledBack:
		s.Finding = Finding{RolledBack, fmt.Sprintf("Its transaction was rolled back, in the name of producer group %q. No group gets it.", producers),
			"Find out why the producer's own work failed. Send it again if it is still wanted."}
	case store.GivenUp:
		s.Finding = Finding{GivenUp, fmt.Sprintf("Its transaction was given up: producer group %q left it undecided through every check.", producers),
			"Have the producers asked again: uringmq redrive --transactions --send"}
	default:
		s.Finding = Finding{Unknown, "It was delayed, and damage to the log hides what became of it.", "Read the broker's log, and send it again."}
	}
	return s
}

// Unread completes the story of a message that is stored, and has no groups.
func (t Teller) Unread(s *Story, seesAllGroups bool) {
	if !seesAllGroups {
		s.Text += " None of the groups that you may see has read this topic."
		return
	}
	s.Text += " No group has read this topic, or subscribes to it."
	s.Advice = "Start a consumer. If one is running, compare its topic's name with this one, letter case included, and check which name server it uses."
}

const raiseRetention = "To keep messages longer, raise --retention-age or --retention-size."

// Outlived begins the story of a message of which only a group's retry or dead letter is left.
func (t Teller) Outlived(copied *store.Trace) Story {
	s := t.about(copied)
	s.Finding = Finding{State: Expired, Text: "It has expired, but a retry or a dead letter of it is left."}
	return s
}

// Gone is the story of an offset id from before the log's start.
func (t Teller) Gone(id string, oldest int64) Story {
	return Story{Topic: t.Topic, Broker: t.Broker, ID: id, Groups: []Fate{}, Finding: Finding{Expired, "It has expired." + t.horizon(oldest), raiseRetention}}
}

// Missing is the story of a key that no message has, in a log of which some has expired.
func (t Teller) Missing(oldest int64) Story {
	text := "No message with that key is stored here. Either none was sent, or it has expired." + t.horizon(oldest)
	return Story{Topic: t.Topic, Broker: t.Broker, Groups: []Fate{}, Finding: Finding{Unknown, text, "If it is older than that, it has expired. " + raiseRetention}}
}

func (t Teller) horizon(oldest int64) string {
	if oldest == 0 {
		return " Retention has deleted all messages."
	}
	return fmt.Sprintf(" Retention has deleted what was stored before %s.", t.moment(oldest))
}

// Lost is the fate of an expired message for a group that has lost so many of the topic's.
func Lost(group string, lost int64) Fate {
	return Fate{Group: group, Finding: Finding{Expired, fmt.Sprintf("%s of this topic expired before the group had consumed them, and this may be one.", count(lost, "message")),
		"Send them again from their source. " + raiseRetention}}
}

// NeverCame is the fate of a stored message for a group that only other brokers know.
func NeverCame(group string) Fate {
	return Fate{Group: group, Finding: Finding{NoMember, "No member of the group has ever come to this broker.",
		"Start a consumer. If one is running, check that it can reach this broker."}}
}

// NoAnswer stands for the stories of a broker that could not be asked, or has failed to tell.
func NoAnswer(topic, broker string, why error) Story {
	return Story{Topic: topic, Broker: broker, Groups: []Fate{}, Finding: Finding{Unanswered,
		fmt.Sprintf("It is not known whether this broker has such a message: %v.", why), "Look at that broker, and ask again."}}
}
