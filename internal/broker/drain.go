package broker

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/drain"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// drainKey is the key of a drainRecord in the store's state.
const drainKey = "drain"

// Drain empties a broker before it is retired.
//
// A drain is in the log, so it outlasts a restart and passes to the replica that takes over. The broker
// goes from one phase to the next by itself, whether or not the admin who began it is still there.
type Drain struct{ *state }

// A drainRecord is a drain as the log has it. The zero value is none.
type drainRecord struct {
	Since     time.Time `json:"since"`
	RefusesAt time.Time `json:"refusesAt"`
	// Closed says that the last send has been stored. From then on no node's clock has a say.
	Closed bool `json:"closed,omitempty"`
	// Sealed says that the last count found nothing that could need a retry.
	Sealed bool `json:"sealed,omitempty"`
}

// draining is the broker's drain.
type draining struct {
	mu     wait.SlowLock
	record drainRecord
	// refusedSince is when this broker began to refuse sends, on the monotonic clock.
	refusedSince time.Time
}

func (d *draining) phase() drain.Phase {
	switch {
	case d.record.Since.IsZero():
		return drain.Serving
	case d.refusedSince.IsZero():
		return drain.Leaving
	}
	return drain.Refusing
}

// loadDrain comes before the topics are loaded, so that a drained broker is never in the write routes.
// A slave takes no sends anyway, and becomes another Broker when it is promoted.
func (s *state) loadDrain() error {
	d := &s.draining
	if value, ok := s.store.Catalog().StateValue(nil, drainKey); ok && !s.config.isSlave() {
		if err := json.Unmarshal([]byte(value), &d.record); err != nil {
			return fmt.Errorf("the record of the broker's drain: %w", err)
		}
		if d.record.Closed || !s.store.Now().Before(d.record.RefusesAt) {
			d.refusedSince = time.Now()
		}
		s.logger.Warn("the broker is being drained, and stays out of the write routes until uringmq drain --undo", "since", d.record.Since)
	}
	s.permission.sealed = d.record.Sealed
	s.permission.set(s.config.Permission, d.phase())
	return nil
}

// Start durably takes the broker out of the write routes. It refuses sends once the grace period has passed.
// Given nil for that, a drain that has begun keeps its own, and a new one gets drain.DefaultGrace.
func (d Drain) Start(ctx context.Context, user *auth.Principal, grace *time.Duration) error {
	if err := d.lock(ctx, user); err != nil {
		return err
	}
	defer d.draining.mu.Unlock()
	if grace != nil && (*grace < 0 || *grace > drain.MaxGrace) {
		return errs.Invalid.Errorf("the grace period is %v: it must be from 0 to %v", *grace, drain.MaxGrace)
	}
	record := d.draining.record
	if record.Since.IsZero() {
		record.Since = d.store.Now().UTC().Truncate(time.Millisecond)
		record.RefusesAt = record.Since.Add(drain.DefaultGrace)
	}
	if grace != nil && d.draining.phase() != drain.Refusing {
		record.RefusesAt = record.Since.Add(*grace)
	}
	receipt, err := d.submit(ctx, record)
	if err != nil {
		return err
	}
	if d.draining.phase() == drain.Serving {
		d.logger.Info("draining: leaving the write routes", "refuses_at", record.RefusesAt)
	}
	d.draining.record = record
	d.setPhase(d.draining.phase())
	return d.awaitDurable(ctx, receipt)
}

// Undo durably ends a drain. It succeeds if there is none.
func (d Drain) Undo(ctx context.Context, user *auth.Principal) error {
	if err := d.lock(ctx, user); err != nil {
		return err
	}
	defer d.draining.mu.Unlock()
	receipt, err := d.store.Catalog().ChangeState(ctx, nil, store.Change{Key: drainKey, Delete: true})
	if err != nil {
		return err
	}
	if d.draining.phase() != drain.Serving {
		d.logger.Info("the drain is undone")
	}
	d.draining.record, d.draining.refusedSince = drainRecord{}, time.Time{}
	d.setSealed(false)
	d.setPhase(drain.Serving)
	return d.awaitDurable(ctx, receipt)
}

// Report counts what is left. In the topics of assumeRead it leaves out the messages of which the broker cannot know who has read them.
func (d Drain) Report(ctx context.Context, user *auth.Principal, assumeRead []string) (*drain.Report, error) {
	if err := d.lock(ctx, user); err != nil {
		return nil, err
	}
	defer d.draining.mu.Unlock() // No Undo can let a send in behind the count.
	if err := d.advance(ctx); err != nil {
		return nil, err
	}
	// Consumers send some retries to any broker of the retry topic's route, so those of other brokers' messages
	// would keep coming. An empty broker refuses them, and only a count that follows that can call it safe.
	for {
		r, err := d.report(ctx, assumeRead)
		if err != nil {
			return nil, err
		}
		isEmpty := r.Omitted == 0 && !slices.ContainsFunc(r.Left, func(item drain.Item) bool { return item.Kind != drain.NoGroup && item.Kind != drain.Broadcast })
		if isEmpty == d.draining.record.Sealed {
			r.Safe = len(r.Left) == 0
			return r, nil
		}
		if err := d.seal(ctx, isEmpty); err != nil {
			return nil, err
		}
		if !isEmpty {
			return r, nil
		}
	}
}

func (d Drain) report(ctx context.Context, assumeRead []string) (*drain.Report, error) {
	record := d.draining.record
	r := &drain.Report{
		Phase: d.draining.phase(), Since: record.Since, RefusesAt: record.RefusesAt, Permission: int(d.permission.inForce.Load()), Left: []drain.Item{},
	}
	if !record.Closed {
		r.Add(drain.Item{Kind: drain.Sends})
	}
	return r, d.count(ctx, r, assumeRead)
}

// seal has the broker refuse the sends to groups' topics, or take them again. After a failure it takes them.
func (d Drain) seal(ctx context.Context, sealed bool) error {
	record := d.draining.record
	record.Sealed = sealed
	err := d.save(ctx, record)
	d.draining.record.Sealed = sealed && err == nil
	d.setSealed(d.draining.record.Sealed)
	return err
}

func (d Drain) save(ctx context.Context, record drainRecord) error {
	receipt, err := d.submit(ctx, record)
	if err != nil {
		return err
	}
	return d.awaitDurable(ctx, receipt)
}

// lock admits an admin's request. If it succeeds, the caller must unlock.
func (d Drain) lock(ctx context.Context, user *auth.Principal) error {
	if err := user.Allow(auth.Administer, nil); err != nil {
		return err
	}
	if d.config.isSlave() {
		return errs.ErrIsSlave
	}
	return d.draining.mu.LockContext(ctx)
}

func (d Drain) housekeep() {
	ctx, cancel := context.WithTimeout(context.Background(), d.config.StoreTimeout)
	defer cancel()
	if d.draining.mu.LockContext(ctx) != nil {
		return // The next round will do.
	}
	defer d.draining.mu.Unlock()
	if err := d.advance(ctx); err != nil {
		d.logger.Warn("cannot record that the drain refuses sends; trying again", "error", err)
	}
}

// advance takes the step that is due, if one is.
func (d Drain) advance(ctx context.Context) error {
	record := d.draining.record
	switch phase := d.draining.phase(); {
	case phase == drain.Leaving && !d.store.Now().Before(record.RefusesAt):
		d.draining.refusedSince = time.Now()
		d.setPhase(drain.Refusing)
		d.logger.Info("draining: refusing sends")
	// A send that was admitted just before can wait this long for room in the log.
	case phase == drain.Refusing && !record.Closed && time.Since(d.draining.refusedSince) > d.config.StoreTimeout:
		record.Closed = true
		err := d.save(ctx, record)
		d.draining.record.Closed = err == nil
		return err
	}
	return nil
}

func (d Drain) submit(ctx context.Context, record drainRecord) (store.Receipt, error) {
	value, err := json.Marshal(record)
	if err != nil {
		return store.Receipt{}, err
	}
	return d.store.Catalog().ChangeState(ctx, nil, store.Change{Key: drainKey, Value: string(value)})
}

// awaitDurable waits for the fsync in every flush mode.
func (d Drain) awaitDurable(ctx context.Context, receipt store.Receipt) error {
	if err := d.await(ctx, Receipt{write: receipt}); err != nil {
		return err
	}
	return d.store.Sync(ctx)
}
