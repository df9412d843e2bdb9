package rocketstore

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// maxNotes bounds the names in a report. Those beyond it are counted together.
const maxNotes = 10_000

// ErrLoss ends an import that would lose what RocketMQ could still have delivered, unless that is allowed.
var ErrLoss = errors.New("the import would lose")

// A Report counts what an import brought over, and names the rest.
type Report struct {
	Messages, Bytes              int64
	Topics, Groups, Offsets      int64
	Delays, Timers, Transactions int64
	Notes                        []Note
}

// A Note counts things that are not as they were, for one reason, under one topic's, group's or file's name.
type Note struct {
	// Lost is false if clients could not have had them from RocketMQ either, or will still have them.
	Lost       bool
	What, Name string
	Count      int64
}

// A noteCounts counts what an import changes or leaves out.
type noteCounts struct {
	allowLoss bool
	counts    map[Note]int64
}

func (n *noteCounts) add(note Note, count int64) {
	if _, known := n.counts[note]; !known && len(n.counts) >= maxNotes {
		note.Name = "(others)"
	}
	n.counts[note] += count
}

func (n *noteCounts) note(what, name string, count int64) { n.add(Note{What: what, Name: name}, count) }

// lose returns the error that ends the import, if losses are not allowed. The cause may be nil.
func (n *noteCounts) lose(what, name string, count int64, cause error) error {
	n.add(Note{Lost: true, What: what, Name: name}, count)
	switch {
	case n.allowLoss:
		return nil
	case cause != nil:
		return fmt.Errorf("%w %s, in %q: %w", ErrLoss, what, name, cause)
	}
	return fmt.Errorf("%w %s, in %q", ErrLoss, what, name)
}

func (n *noteCounts) notes() []Note {
	notes := slices.SortedFunc(maps.Keys(n.counts), func(a, b Note) int { return cmp.Or(cmp.Compare(a.What, b.What), cmp.Compare(a.Name, b.Name)) })
	for i, note := range notes {
		notes[i].Count = n.counts[note]
	}
	return notes
}
