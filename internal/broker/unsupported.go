package broker

import "github.com/uringmq/uringmq/internal/frontend/remoting/wire"

// missingFeatures say, for ranges of request codes, what is not there and what to use instead.
var missingFeatures = []struct {
	first, last int
	text        string
}{
	{354, 355, "RocksDB, which the store does not use"},
	{wire.QueryAssignment, wire.QueryAssignment, "queue assignment by the broker, which is for POP; leave clientRebalance on"},
	{wire.SetRequestMode, wire.SetRequestMode, noPop},
	{513, 513, "static topics; use updateTopic"},
	{902, 903, "broker containers; run one process for each broker"},
	{908, 908, "a master's flush offset; replicas compare their logs by themselves"},
	{1001, 1018, "the controller; failover is by etcd, and uringmq cluster shows it"},
	{2001, 2002, "limits on cold reads by group; --cold-read-rate is for the whole broker"},
	{2004, 2004, "a read-ahead mode, which the store chooses by itself"},
	{3001, 3010, "ACL 2.0; users and their rights are in the file that --acl names"},
	{wire.FirstPop, wire.LastPop, noPop},
}

const noPop = "POP; use a push, pull or lite pull consumer"

func unsupported(code int) error {
	for _, f := range missingFeatures {
		if f.first <= code && code <= f.last {
			return wire.Errorf(wire.UnknownRequest, "the broker does not support request code %d: %s", code, f.text)
		}
	}
	return wire.Errorf(wire.UnknownRequest, "the broker does not support request code %d", code)
}
