package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

const getHAStatus = 907

type replicatedRocketmq struct{ master, slave rocketmq }

func startReplicatedRocketmq(ctx context.Context, s *deployment) (server, error) {
	// By default, a pause of 20 s between turns would cut the link.
	const keepLink = "haHousekeepingInterval=86400000"
	// Without inSyncReplicas, not even a SYNC_MASTER waits for its slave.
	master, err := startRocketmqMaster(ctx, s, "brokerRole=SYNC_MASTER", "totalReplicas=2", "inSyncReplicas=2", keepLink)
	if err = errors.Join(err, s.addSlave()); err != nil {
		return nil, err
	}
	slave, err := startRocketmqBroker(ctx, target{s.slave, master.namesrv}, "brokerRole=SLAVE", "brokerId=1", keepLink)
	if err != nil {
		return nil, err
	}
	// The first contact takes seconds, which must not count as warm-up.
	r := replicatedRocketmq{master, slave}
	return r, r.awaitSlave(ctx)
}

func (r replicatedRocketmq) awaitSlave(ctx context.Context) error {
	return r.slave.broker().await(ctx, func(ctx context.Context) error {
		status, err := call(ctx, r.master.address, getHAStatus, "")
		if err != nil {
			return err
		}
		return checkRocketmqSlave(status)
	})
}

func (r replicatedRocketmq) run(ctx context.Context, t trial) (sample, error) {
	if err := r.awaitSlave(ctx); err != nil {
		return sample{}, err
	}
	return r.master.run(ctx, t)
}

func (r replicatedRocketmq) reclaim(ctx context.Context) error {
	return errors.Join(r.master.reclaim(ctx), r.slave.reclaim(ctx))
}

// checkRocketmqSlave goes by the bytes, since RocketMQ's own "in sync" allows a gap of 256 MiB.
func checkRocketmqSlave(haStatus []byte) error {
	var status struct {
		Slaves []struct{ Diff int64 } `json:"haConnectionInfo"`
	}
	if err := json.Unmarshal(haStatus, &status); err != nil {
		return fmt.Errorf("read the master's replication status: %w", err)
	}
	if len(status.Slaves) != 1 || status.Slaves[0].Diff != 0 {
		return fmt.Errorf("the slave is not in sync: %s", haStatus)
	}
	return nil
}
