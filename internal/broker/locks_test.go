package broker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
)

// lockRequest names queue 0 of t, and two queues that do not exist.
func lockRequest(group, clientID string) *broker.LockRequest {
	return &broker.LockRequest{Group: group, ClientID: clientID, Queues: []broker.QueueName{queueAt(4), queue, queueOf("absent")}}
}

func (c *client) tryLock(r *broker.LockRequest) ([]int, error) {
	grant, err := c.session.Consumer.Lock(c.begin(), c.user, r)
	if grant.Confirm != nil {
		err = grant.Confirm(c.begin())
	}
	return grant.Indexes, err
}

func (c *client) locks(group, clientID string, isGranted bool) {
	c.f.t.Helper()
	got, err := c.tryLock(lockRequest(group, clientID))
	if err != nil || isGranted && !slices.Equal(got, []int{1}) || !isGranted && got != nil {
		c.f.t.Errorf("client %s of group %s got the locks %v (%v)", clientID, group, got, err)
	}
}

func (c *client) unlock(group, clientID string) {
	c.f.t.Helper()
	must(c.f.t, c.session.Consumer.Unlock(c.begin(), c.user, lockRequest(group, clientID)))
}

func TestALockBelongsToOneClientIDOfAGroup(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		first := f.connect()
		first.locks("g", "a", true)
		first.close()
		f.unlock("g", "b")
		f.locks("g", "b", false)
		f.locks("other", "b", true)
		f.locks("g", "a", true)
		f.unlock("g", "a")
		f.locks("g", "b", true)
	})
}

func TestALockRunsOutUnlessItIsRenewed(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		for range 3 {
			f.locks("g", "a", true)
			time.Sleep(groups.LockLease - time.Second)
			f.locks("g", "b", false)
		}
		time.Sleep(2 * time.Second)
		f.locks("g", "b", true)
	})
}

func TestALockOutlastsACrash(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.locks("g", "a", true)
		f.crash()
		f.locks("g", "b", false)
		f.locks("g", "a", true)
		f.unlock("g", "a")
		f.restart()
		f.locks("g", "b", true)
	})
}

func TestALockIsRenewedButNotGrantedWhileTheDiskStalls(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.locks("g", "a", true)
		defer f.stall()()
		for range 2 {
			f.rejects(errorOf(f.tryLock(lockRequest("h", "a"))), errs.DiskSlow, "not acknowledged")
		}
		f.locks("g", "a", true)
	})
}
