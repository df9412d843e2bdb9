package broker

import (
	"maps"
	"slices"
	"time"
)

func (b *Broker) Housekeep() error { return b.housekeep(time.Now()) }

func HandledCodes() []int { return slices.Collect(maps.Keys(handlers)) }
