package crash

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

type message struct {
	body      []byte
	tag, key  string
	logOffset int64
	storeTime int64
	// event is its append's position in the history, or -1 once it has survived a restart.
	event int
}

type topicModel struct {
	// incarnation tells this topic from earlier ones with its name.
	incarnation string
	queues      [][]message
	state       map[string]string
	pending     map[int64]pendingMessage
}

// A model is what the store should hold, by topic name.
type model map[string]*topicModel

func (m model) clone() model {
	clone := model{}
	for name, t := range m {
		clone[name] = &topicModel{incarnation: t.incarnation, state: maps.Clone(t.state), pending: maps.Clone(t.pending)}
		for _, q := range t.queues {
			clone[name].queues = append(clone[name].queues, slices.Clip(q))
		}
	}
	return clone
}

func (m model) names() []string { return slices.Sorted(maps.Keys(m)) }

// outline is everything about the model but the messages' contents.
func (m model) outline() string {
	var text strings.Builder
	for _, name := range m.names() {
		var ends []int64
		for _, q := range m[name].queues {
			ends = append(ends, int64(len(q)))
		}
		text.WriteString(outlineTopic(name, m[name].incarnation, ends, m[name].state))
	}
	var halves []int64
	for _, h := range m.pending(true) {
		halves = append(halves, h.logOffset)
	}
	return text.String() + outlinePending(len(m.pending(false)), halves)
}

func outlineTopic(name, incarnation string, ends []int64, state map[string]string) string {
	return fmt.Sprintln(name, incarnation, ends, state)
}

// A history is the changes that the store has accepted since it last started.
// The log keeps their order, so what survives a crash must be a prefix of them.
type history struct {
	start, now model
	events     []func(model)
	// safeFromKill and safeFromCut are how many events each kind of crash must keep.
	safeFromKill, safeFromCut int
	// recalled are the timers that events recall. The number of timers alone would not tell a recall and a new timer from neither.
	recalled []pendingMessage
}

func newHistory(start model) *history { return &history{start: start, now: start.clone()} }

func (h *history) add(event func(model)) {
	event(h.now)
	h.events = append(h.events, event)
}

func (h *history) promiseWritten(events int) { h.safeFromKill = max(h.safeFromKill, events) }

func (h *history) promiseDurable(events int) {
	h.promiseWritten(events)
	h.safeFromCut = max(h.safeFromCut, events)
}

// survivor returns the model after the prefix of at least atLeast events that has the outline.
func (h *history) survivor(outline string, atLeast int) (_ model, lost int, err error) {
	m, longest := h.start.clone(), -1
	for n := 0; n <= len(h.events); n++ {
		if m.outline()+h.outlineRecalled(m.isPending) == outline {
			longest = n
			if n >= atLeast {
				return m, len(h.events) - n, nil
			}
		}
		if n < len(h.events) {
			h.events[n](m)
		}
	}
	if longest >= 0 {
		return nil, 0, fmt.Errorf("promised changes were lost: %d of %d survived, but %d had to", longest, len(h.events), atLeast)
	}
	return nil, 0, fmt.Errorf("the store is no prefix of its history:\nit has\n%sit started with\n%sand accepted up to\n%s",
		outline, h.start.outline(), h.now.outline())
}
