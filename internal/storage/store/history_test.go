package store

import (
	"slices"
	"testing"
)

func TestATenureThatWroteNothingLeavesNoTrace(t *testing.T) {
	var v views
	for _, tenure := range []Tenure{{1, 0}, {2, 100}, {1, 100}, {3, 200}, {4, 200}} {
		v.beginTenure(tenure)
	}
	if want := []Tenure{{1, 0}, {4, 200}}; !slices.Equal(v.tenures, want) {
		t.Errorf("got %v", v.tenures)
	}
}
