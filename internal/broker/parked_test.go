package broker_test

import (
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/filters"
)

func TestParkedFetchesAreLimitedByCountAndByTheSizeOfTheirFilters(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		const room, free = 4 << 20, 2 << 10
		large, small := waiting(filtered(0, "SQL92", "a = '"+strings.Repeat("x", 8000)+"'")), waiting(filtered(0, "TAG", "a || b"))
		filter, err := new(filters.Cache).Compile(&large.Filter)
		must(t, err)
		fitting := room / (filter.Size() - free)
		// The second round shows that fetches which end, or are rejected, give their room back.
		for range 2 {
			var parked []<-chan fetched
			fill := func(r broker.FetchRequest, upTo int, words string) {
				for len(parked) < upTo {
					parked = append(parked, f.park(r))
				}
				f.rejects(f.fetch(r).err, errs.TooManyWaiters, words)
				if got := f.broker.Report().Parked; got != int64(upTo) {
					t.Errorf("%d fetches are parked, want %d", got, upTo)
				}
			}
			fill(large, fitting, "the filters of the pulls that are waiting for messages take 4194304 bytes")
			fill(small, f.config.MaxParkedPulls, "100 pulls are waiting")
			for _, result := range parked {
				f.expect(<-result, "nothing new, next 0 of 0")
			}
		}
	})
}
