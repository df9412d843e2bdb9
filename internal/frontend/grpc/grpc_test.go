package grpc

import (
	"testing"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
)

func TestAMessageGroupHasTheQueueThatGuavaGivesIt(t *testing.T) {
	for group, want := range map[string][3]int64{"order-1": {3, 3, 489}, "customer:123456789": {2, 2, 871}, "a": {0, 0, 346}, "zzzzzzzzzz": {2, 2, 458}} {
		if got := [3]int64{queueOf(group, 4), queueOf(group, 8), queueOf(group, 1000)}; got != want {
			t.Errorf("%s has the queues %v, want %v", group, got, want)
		}
	}
}

// A new kind must get a code, or be listed here.
func TestOnlyTheBrokersOwnFaultsAreInternalErrors(t *testing.T) {
	internal := map[errs.Kind]bool{
		errs.Internal: true, errs.DiskFull: true, errs.DiskFailed: true, errs.Stopping: true,
		// No call of this API meets these.
		errs.NoSubscription: true, errs.StaleSubscription: true, errs.OffsetNotFound: true, errs.Unreachable: true,
	}
	for kind := range errs.Kinds {
		status, cause := translate(kind.Errorf("a\xffb"))
		if (status.Code == api.Code_INTERNAL_SERVER_ERROR) != internal[kind] || status.Message != "a\uFFFDb" || cause != kind.Cause() {
			t.Errorf("kind %d gets %v, and counts as %q", kind, status, cause)
		}
	}
}
