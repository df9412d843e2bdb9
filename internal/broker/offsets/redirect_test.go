package offsets

import (
	"fmt"
	"slices"
	"testing"
)

func TestOnlyItsOwnRedirectsAreVisited(t *testing.T) {
	var all redirects
	all.init(nil, nil, true)
	for i := range 10_000 {
		for queue := range 2 {
			all.insert(&redirect{redirectKey: redirectKey{topic: fmt.Sprint("t", i), queue: queue, group: fmt.Sprint("g", i%5000)}})
		}
	}
	visited := 0
	found := collect(all.byGroup, redirectKey{group: "g7"}, func(r *redirect) bool {
		visited++
		return r.group == "g7"
	})
	if len(found) != 4 || visited != 5 || !slices.Equal(found, all.ofGroup("g7")) || len(all.ofTopic("t7")) != 2 || all.ofTopic("t") != nil {
		t.Errorf("%d redirects were visited to find %d", visited, len(found))
	}
}
