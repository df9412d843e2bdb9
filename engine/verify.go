package engine

import (
	"context"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// A Report is what Verify found.
type Report struct {
	// Messages is the number of sound messages in the LogBytes that were read.
	Messages, LogBytes int64
	// TornBytes are unfinished writes that the next Open will cut. They are not damage.
	TornBytes int64
	// Damage is in the log. Messages in it are lost, and reading them gives ErrDamaged.
	Damage []Damage
	// ViewDamage is in files of the queues and the index, which the store
	// makes again from the log when it next needs them.
	ViewDamage []Damage
}

// Verify reads the whole store in dir, which must not be open, and checks every
// checksum. It changes nothing. Damage is in the report, and is not an error.
func Verify(ctx context.Context, dir string) (Report, error) {
	r, err := store.Verify(ctx, dir, store.Options{}, nil)
	return Report{
		Messages: r.Messages, LogBytes: r.LogBytes, TornBytes: r.TornBytes,
		Damage: wrapDamage(r.Damage), ViewDamage: wrapDamage(r.DerivedDamage),
	}, err
}
