//go:build system

package crash

var brokerSabotages = []sabotage{
	{"a retry is acknowledged before it is stored", "TestBrokerCrashes", "internal/broker/retry.go", "err = m.await(ctx, Receipt{receipt, true})", "_ = receipt"},
	{"a reset is acknowledged before it is stored", "TestBrokerCrashes", "internal/broker/reset.go", "err = g.store.Await(ctx, receipt)", "_ = receipt"},
	{"a verdict is acknowledged before it is stored", "TestBrokerCrashes", "internal/broker/transactions.go", "return Receipt{write: receipt}, err", "_ = receipt; return Receipt{}, err"},
}
