package replica

import (
	"errors"
	"fmt"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// align says what a follower must do to its log before it can go on from its end:
// nothing, a cut, or a new beginning. It never gives up what was committed, unless
// the leader's retention has too.
func align(leader, follower store.History) (*store.Reshape, error) {
	seed := &store.Reshape{Origin: &leader.Origin, End: leader.Start}
	if leader.Start > 0 {
		seed.WholeFrom = leader.Committed
	}
	sameStore := follower.Origin == leader.Origin
	shared, related := follower.SharedWith(leader)
	switch {
	case follower.Start == follower.End && sameStore && leader.Start <= follower.End && follower.End <= leader.End:
		return nil, nil
	case follower.Start == follower.End:
		return seed, nil
	case !sameStore:
		return nil, errors.New("its directory holds another store than the leader's: find out which of them is the right one, and move the other aside")
	case !related && follower.End <= leader.Start:
		return seed, nil
	case !related:
		shared = follower.Start
	}
	switch {
	case shared < follower.Committed && follower.Committed > follower.Start:
		return nil, fmt.Errorf("it has %d committed bytes, from log offset %d on, that the leader lacks: make it the leader, or move its directory aside and give it an empty one",
			follower.Committed-shared, shared)
	case shared < leader.Start || shared < follower.End && (!related || shared < follower.Start):
		return seed, nil
	case shared < follower.End:
		return &store.Reshape{End: shared}, nil
	}
	return nil, nil
}
