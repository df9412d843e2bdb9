package store

import (
	"slices"
	"testing"
)

func TestAnEpochThatWroteNothingLeavesNoTrace(t *testing.T) {
	var epochs epochList
	for _, epoch := range []Epoch{{1, 0}, {2, 100}, {1, 100}, {3, 200}, {4, 200}} {
		epochs.begin(epoch)
	}
	if want := []Epoch{{1, 0}, {4, 200}}; !slices.Equal(epochs.list, want) {
		t.Errorf("got %v", epochs.list)
	}
}
