// Package failover breaks a replica set of real processes while clients use it, and checks
// that nothing is lost. Each test starts an etcd, a name server and three nodes on loopback.
//
//	go test -tags system ./test/failover -v
//	go test -tags system ./test/failover -v -run TestSystemFailovers -failovers 100 -timeout 30m
//	go test -tags system ./test/failover -run '^$' -bench StockProducers/kill$ -benchtime 3x
//
// They need etcd on the PATH. A seed (-seed) repeats the order of the faults, but not their timing.
// With -artifacts the nodes' logs are kept. The benchmark also needs a JDK and Maven.
package failover
