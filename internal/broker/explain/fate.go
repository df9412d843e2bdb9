package explain

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/storage/lease"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A Group is what a broker knows of one group and one message.
type Group struct {
	Name string
	// Members counts those that are online, and Readers those of them that subscribe to the topic.
	// Guests says that others have just read from it.
	Members, Readers int
	Guests           bool
	IsBroadcast      bool
	IsOrdered        bool
	// MaxAttempts is how often POP gives a message out before it makes it a dead letter.
	MaxAttempts int32
	// Obstacle is the setting that keeps the group from the message, and Remedy the way to change that.
	Obstacle, Remedy string
	// Filters are those of the readers or, without any, the last that was used. There may be none.
	Filters []Filter
	// Conflict says that its members subscribe to the topic differently.
	Conflict bool
	// Copy is the group's newest retry or dead letter of the message, or nil. Position is about that, if there is one.
	Copy         *store.Trace
	IsDeadLetter bool
	// IsRedriven says that the dead letter has been sent back out of turn, to a retry topic that this broker does not have.
	IsRedriven bool
	// MayHaveCopy says that the message has no key by which a copy could be found.
	MayHaveCopy bool
	Position
}

// A Filter is a subscription, and whether it selects the message.
type Filter struct {
	IsSQL      bool
	Expression string
	Selects    bool
}

func (f Filter) String() string {
	if f.IsSQL {
		return fmt.Sprintf("the SQL92 filter %.200q", f.Expression)
	}
	return fmt.Sprintf("the tag filter %.200q", f.Expression)
}

// A Position is where a group stands relative to a message of a queue.
type Position struct {
	QueueID int
	// HasOffset is false until the group has begun in the queue.
	HasOffset bool
	// IsDone says that the group has passed the message, and IsSkipped that it did so by a jump.
	IsDone, IsSkipped bool
	// IsPulled says that a pull consumer has it, and Lease that POP has given it out.
	IsPulled bool
	Lease    lease.Lease
	// Behind counts the earlier messages that the group has yet to get, and Uncommitted those that it has got and is not done with.
	Behind, Uncommitted int64
}

// Fate says what has become of a message for a group. The message is nil if only the group's copy is left.
func (t Teller) Fate(m *store.Trace, g *Group) Fate {
	f := Fate{Group: g.Name, Retries: max(g.Lease.Attempts-1, 0)}
	if g.Copy != nil {
		f.Retries += g.Copy.Reconsumed
		f.Finding = t.ofCopy(g)
	} else {
		f.Finding = t.ofOriginal(m, g)
	}
	if f.State == Waiting || f.State == NoMember || f.State == Blocked {
		f.Behind = g.Behind
	}
	return f
}

func (t Teller) ofCopy(g *Group) Finding {
	failed := fmt.Sprintf("The group has failed on it %s. ", count(g.Copy.Reconsumed, "time"))
	if g.Copy.Reconsumed == 0 {
		failed = "It was a dead letter, and has been redriven. "
	}
	switch {
	case g.IsDeadLetter:
		text := fmt.Sprintf("It became a dead letter at %s, after %s.", t.moment(g.Copy.StoreTime), count(g.Copy.Reconsumed, "attempt"))
		if g.IsRedriven {
			return Finding{State: DeadLettered, Text: text + " It has been redriven since, and its copy is not on this broker."}
		}
		if g.IsDone {
			return Finding{DeadLettered, text + " It is no longer among those that await a redrive.",
				fmt.Sprintf("To list it again: uringmq reset %s %s --to %s", record.RedriveGroup, word(record.DeadLetterPrefix+g.Name), second(g.Copy.StoreTime))}
		}
		key := cmp.Or(string(g.Copy.UniqueKey()), string(record.AppendOffsetID(nil, g.Copy.StoreHost, g.Copy.LogOffset)))
		return Finding{DeadLettered, text, fmt.Sprintf("Fix what the consumer fails on, and then: uringmq redrive %s --key %s --send", word(g.Name), word(key))}
	case g.Copy.Stage == store.NotDue:
		return Finding{Retrying, failed + fmt.Sprintf("The next attempt is at %s.", t.moment(g.Copy.Due)), readConsumersLog}
	case g.IsDone && g.IsSkipped:
		return Finding{Skipped, failed + "A reset of the group's retries has jumped over it.", "Send it again if it is still wanted."}
	case g.IsDone:
		return Finding{State: Consumed, Text: failed + "The group has consumed it since."}
	}
	f := t.ofPending(g)
	f.Text = failed + f.Text
	return f
}

const readConsumersLog = "The consumer's own log says why it fails. After the group's last retry it becomes a dead letter."

func (t Teller) ofOriginal(m *store.Trace, g *Group) Finding {
	var selecting, rejecting []string
	for _, f := range g.Filters {
		if f.Selects {
			selecting = append(selecting, f.String())
		} else {
			rejecting = append(rejecting, f.String())
		}
	}
	replay := fmt.Sprintf("replay it, with all that came since: uringmq reset %s %s --only-back --to %s", word(g.Name), word(t.Topic), second(m.StoreTime))
	switch isGivenOut := g.Lease.Attempts > 0; {
	case g.IsBroadcast && len(selecting) > 0:
		return Finding{Unknown, fmt.Sprintf("The group broadcasts to %s. Each keeps its own offset, which the broker cannot see.", count(g.Readers, "member")),
			"A member gets only what is stored after its first start, unless it asks for more."}
	case g.IsDone && g.IsSkipped:
		return Finding{Skipped, "The group has jumped over it: it began beyond it, or was reset beyond it.", "If the group should get it, " + replay}
	case g.Conflict && !isGivenOut && (len(rejecting) > 0 || g.Readers < g.Members) && len(selecting) > 0:
		return disagreement(g, selecting, rejecting, replay)
	case len(rejecting) > 0 && len(selecting) == 0 && !isGivenOut:
		return filtered(m, g, rejecting, replay)
	case g.IsDone && g.MayHaveCopy:
		return Finding{Unknown, "The group has passed it. It has no key, so it cannot be told whether it became a retry or a dead letter.",
			fmt.Sprintf("To list the dead letters: uringmq redrive %s", word(g.Name))}
	case g.IsDone && len(g.Filters) == 0:
		return Finding{Consumed, "The group has committed past it. Its filter is not known while it is offline, so it may have filtered it out instead.",
			"Start a member, and ask again."}
	case g.IsDone:
		return Finding{State: Consumed, Text: "The group has consumed it."}
	}
	return t.ofPending(g)
}

func disagreement(g *Group, selecting, rejecting []string, replay string) Finding {
	if absent := g.Members - g.Readers; absent > 0 {
		rejecting = append(rejecting, fmt.Sprintf("not at all (%s)", count(absent, "member")))
	}
	outcome := "Whether it arrives depends on which member reads its queue."
	if g.IsDone {
		outcome = "The group has passed it, but it arrived only if a member that wants it read its queue."
	}
	return Finding{Disagree,
		fmt.Sprintf("The members disagree: some subscribe with %s, which selects it, and others with %s. %s", strings.Join(selecting, " or "), strings.Join(rejecting, " or "), outcome),
		fmt.Sprintf("Give all members one subscription, or split the group; see uringmq group describe %s. Then %s", word(g.Name), replay)}
}

func filtered(m *store.Trace, g *Group, rejecting []string, replay string) Finding {
	tag := "It has no tag"
	if own := m.Properties.Get(record.PropertyTag); len(own) > 0 {
		tag = fmt.Sprintf("Its tag is %.200q", own)
	}
	whose, outcome := "subscribes with", "will be"
	if g.Readers == 0 && !g.Guests {
		whose = "last read with"
	}
	if g.IsDone {
		outcome = "was"
	}
	text := fmt.Sprintf("It %s filtered out: the group %s %s, which does not select it.", outcome, whose, strings.Join(rejecting, " or "))
	if !g.Filters[0].IsSQL {
		text += " " + tag + "."
	}
	advice := "If the group should get it, change the subscription."
	if g.IsDone {
		advice += " Then " + replay
	}
	return Finding{Filtered, text, advice}
}

// ofPending is about a message, or a copy, that the group is not done with.
func (t Teller) ofPending(g *Group) Finding {
	l := g.Lease
	isOnline := g.Readers > 0 || g.Guests
	turn := fmt.Sprintf("It waits behind %s in queue %d.", count(g.Behind, "message"), g.QueueID)
	next := "It comes again by itself."
	if l.Attempts >= g.MaxAttempts {
		next = "That was its last attempt: without an acknowledgement it becomes a dead letter."
	}
	switch {
	case l.Attempts > 0:
		turn = fmt.Sprintf("It has been given out %s and not acknowledged. %s", count(l.Attempts, "time"), next)
	case !g.HasOffset:
		turn = fmt.Sprintf("The group has not begun in queue %d, which has %s before it.", g.QueueID, count(g.Behind, "message"))
	case g.Behind == 0:
		turn = fmt.Sprintf("It is next in queue %d.", g.QueueID)
	}
	switch {
	case l.Deadline > t.Now.UnixMilli() && l.Attempts > 0:
		return Finding{InFlight,
			fmt.Sprintf("A consumer received it at %s, on attempt %d, and has not acknowledged it. It is hidden until %s.", t.moment(l.LeasedAt), l.Attempts, t.moment(l.Deadline)),
			"The consumer is at work on it, has failed on it, or has stopped. " + next}
	case g.Obstacle != "":
		return Finding{Blocked, g.Obstacle + " " + turn, g.Remedy}
	case !isOnline && g.Members > 0:
		return Finding{NoMember, fmt.Sprintf("The group has %s online, but none subscribes to this topic. %s", count(g.Members, "member"), turn),
			fmt.Sprintf("Compare their subscriptions with the topic's name: uringmq group describe %s", word(g.Name))}
	case !isOnline:
		return Finding{NoMember, "No member of the group is online. " + turn, "Start a consumer. If one is running, check its group's name, its name server and its log."}
	case g.IsPulled:
		return Finding{InFlight, fmt.Sprintf("A member has pulled it, and the group has not committed it or the %s before it.", count(g.Uncommitted, "message")),
			"Consumers commit every 5 s. If this lasts, a listener is stuck on the first of those: take the consumer's thread dump."}
	case l.Attempts > 0:
		return Finding{Retrying, turn, readConsumersLog}
	case g.IsOrdered && g.Uncommitted > 0:
		return Finding{Waiting, fmt.Sprintf("%s The group keeps order, and is not done with %s before those.", turn, count(g.Uncommitted, "message")),
			"If this lasts, the consumer keeps failing on the first of them, which holds up the queue until it is a dead letter."}
	}
	return Finding{Waiting, turn, fmt.Sprintf("Watch uringmq lag %s. If that does not fall, add consumers, or find out what holds them up.", word(g.Name))}
}

// second rounds down, so that a reset to it includes the message.
func second(unixMillis int64) string { return time.UnixMilli(unixMillis).UTC().Format(time.RFC3339) }

// word quotes a user's text for a shell, so that a command that is pasted does only what it says.
func word(text string) string {
	isPlain := func(r rune) bool {
		return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("%+_-", r)
	}
	if text != "" && !strings.ContainsFunc(text, func(r rune) bool { return !isPlain(r) }) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
