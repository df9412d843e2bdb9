package filters

import (
	"fmt"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/broker/groups"
)

func TestTheCacheIsBounded(t *testing.T) {
	var cache Cache
	padding := strings.Repeat("x", 10_000)
	for i := range 2 * maxCachedText / len(padding) {
		s := &groups.Subscription{Type: "SQL92", Expression: fmt.Sprintf("a = '%s%d'", padding, i)}
		first, err := cache.Compile(s)
		if again, _ := cache.Compile(s); err != nil || again.sql != first.sql || len(cache.parsed) > maxCachedText/len(padding) {
			t.Fatalf("expression %d: %v, with %d cached", i, err, len(cache.parsed))
		}
	}
}
