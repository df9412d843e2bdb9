package budget

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var errBusy = errors.New("busy")

// A quietClient is never in a write, and counts how often it is asked to close.
type quietClient struct{ sweeps atomic.Int32 }

func (*quietClient) IsBroken() bool { return false }
func (*quietClient) AwaitWrite()    {}
func (c *quietClient) CloseIfSlow() { c.sweeps.Add(1) }

func TestAWaitForMemoryTimesOutAndLooksForSlowClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, holder := New(DefaultOptions, 1<<20), new(quietClient)
		all, err := b.Open(t.Context(), holder, errBusy).ReserveInput(16 << 20)
		if err != nil || !all.IsOverflow() {
			t.Fatalf("a request larger than the pool got %+v, %v", all, err)
		}
		other, began := b.Open(t.Context(), new(quietClient), errBusy), time.Now()
		if small, err := other.ReserveInput(8 << 10); err != nil || small.IsOverflow() {
			t.Errorf("a small request got %+v, %v", small, err)
		}
		if _, err := other.ReserveInput(1 << 20); !errors.Is(err, errBusy) || time.Since(began) != b.MemoryTimeout || holder.sweeps.Load() < 2 {
			t.Errorf("got %v after %v and %d sweeps", err, time.Since(began), holder.sweeps.Load())
		}
		all.Release()
		if _, err := other.ReserveInput(1 << 20); err != nil {
			t.Errorf("after the release: %v", err)
		}
		time.Sleep(b.SlowTimeout)
		if b.sweeping.Load() {
			t.Error("the sweeps go on, though nobody waits")
		}
	})
}

func TestAConnectionHasOneReadInTheOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(DefaultOptions, 1<<20)
		const size = 50 << 10 // beyond a share, and a third of the overflow
		stuck := b.Open(t.Context(), new(quietClient), errBusy)
		first, _ := stuck.ReserveRecords(size)
		var second atomic.Bool
		go func() {
			_, err := stuck.ReserveRecords(size)
			second.Store(err == nil)
		}()
		synctest.Wait()
		if _, err := b.Open(t.Context(), new(quietClient), errBusy).ReserveRecords(size); err != nil || second.Load() {
			t.Errorf("another connection got %v, and the second read has its memory: %v", err, second.Load())
		}
		first.Release()
		synctest.Wait()
		if !second.Load() {
			t.Error("the second read still waits")
		}
	})
}

func TestAClosedAccountMakesRoomForAnother(t *testing.T) {
	b := New(Options{MaxConnections: 1}, 1<<20)
	first := b.Open(t.Context(), nil, errBusy)
	if first == nil || b.Open(t.Context(), nil, errBusy) != nil {
		t.Fatal("the limit is not 1")
	}
	first.Close()
	if b.Open(t.Context(), nil, errBusy) == nil {
		t.Error("there is no room after a close")
	}
}

func TestABatchThatFindsNothingKeepsNoMemory(t *testing.T) {
	b := New(DefaultOptions, 1<<20)
	batch := b.Open(t.Context(), new(quietClient), errBusy).NewBatch()
	if err := batch.Resize(8 << 10); err != nil || b.records.sharedUsed.Load() == 0 {
		t.Fatalf("a batch within the share got %v, or no memory", err)
	}
	if err := batch.Resize(1 << 20); !errors.Is(err, ErrNoRoomNow) {
		t.Fatalf("one beyond it got %v", err)
	}
	if err := errors.Join(batch.Await((*Account).AwaitRecords), batch.Resize(1<<20), batch.Resize(0)); err != nil {
		t.Fatal(err)
	}
	if b.records.sharedUsed.Load() != 0 || b.records.overflow.free != b.records.half {
		t.Error("memory is still reserved")
	}
}
