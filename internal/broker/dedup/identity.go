package dedup

import (
	"github.com/zeebo/xxh3"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// An identity is a message's unique key, and a hash of all that its repeat must have too.
type identity struct {
	key         []byte
	fingerprint uint64
}

// identify adds up the properties' hashes, because a retry may list them in another order.
func identify(t *store.Topic, d *record.Message, isHalf bool) (id identity) {
	seed := t.KeyHash(d.Body) + uint64(uint32(d.Flag))<<32 + uint64(uint32(d.Reconsumed))
	seed = seed*0x9E3779B97F4A7C15 + uint64(d.SysFlag&store.SentFlags)
	if isHalf {
		seed = ^seed
	}
	for name, value := range d.Properties.All() {
		switch string(name) {
		case record.PropertyProducerID:
			continue
		case record.PropertyUniqueKey:
			id.key = value
		}
		id.fingerprint += xxh3.HashSeed(value, xxh3.HashSeed(name, seed))
	}
	return id
}
