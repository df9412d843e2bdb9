package replica

import (
	"context"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// A MetadataStore holds one State, and is linearizable until an operator empties or restores it.
type MetadataStore interface {
	Load(ctx context.Context) (State, error)
	// Swap stores next if the present Revision is next's, and returns what is stored afterwards.
	// After an error it may have happened, or may happen yet.
	Swap(ctx context.Context, next State) (now State, swapped bool, err error)
	// Watch calls changed once it is watching, and then whenever the State may have changed.
	// It returns when ctx ends or the watch fails. After a restore it may miss changes.
	Watch(ctx context.Context, changed func())
}

// State is what the members of a set agree on. Before its first leader, its Term is 0.
type State struct {
	Term   int64 `json:"term"`
	Leader Node  `json:"leader"`
	// InSync includes the leader.
	InSync []Node `json:"in_sync"`
	// Committed is a position that was committed. An in-sync node whose log lacks it has gone back in time.
	// Nodes of version 1 ignore it, and write the state without it.
	Committed Position `json:"committed,omitzero"`
	// Members are the addresses of the unretired nodes, any of which may hold that position. Nodes
	// whose directories were emptied or restored learn here whom to wait for. Version 1 drops them too.
	Members []string `json:"members,omitempty"`
	// Revision rises with every change.
	Revision int64 `json:"-"`
}

// isNewer compares the terms first, since a metadata store that was restored uses its revisions again.
func (s State) isNewer(other State) bool {
	return s.Term > other.Term || s.Term == other.Term && s.Leader == other.Leader && s.Revision > other.Revision
}

func (s State) isSame(other State) bool {
	return s.Term == other.Term && s.Leader == other.Leader && s.Revision == other.Revision
}

// A Position is a log offset, with the epoch of the batch that ends there. Two logs that have it are the same up to it.
type Position struct {
	Epoch  uint64 `json:"epoch,string"`
	Offset int64  `json:"offset"`
}

func positionIn(epochs []store.Epoch, offset int64) Position {
	for _, epoch := range slices.Backward(epochs) {
		if epoch.Start < offset {
			return Position{epoch.ID, offset}
		}
	}
	return Position{}
}

// isIn reports whether a log reaches the position, or has expired it.
func (p Position) isIn(h store.History) bool {
	return p.Offset <= h.Start || p.Offset <= h.End && positionIn(h.Epochs, p.Offset) == p
}

func later(a, b Position) Position {
	if b.Offset > a.Offset {
		return b
	}
	return a
}
