// Package grpcclients runs Apache's gRPC clients for Java, Python and Node against `uringmq serve`.
// With -apache the same flows run against Apache's broker and proxy, which are the oracle.
//
//	go test -tags system ./test/grpcclients
//	go test -tags system ./test/grpcclients -apache
//	go test -tags system ./test/grpcclients -v -run TestSystemClients/flows/node/fifo
//
// A flow is written once, in Go. Each client runs in one process, a driver in testdata, which makes
// the calls that the flows ask for. Where a client or Apache's proxy differs, the flow says so.
//
// The test needs etcd, a JDK (17 or later), Maven, pip and npm, which fetch the clients once into the
// user's cache folder. It needs root for a network of its own: Apache's proxy listens on every
// address, and the Python client finds its own address by connecting a socket to a public one.
package grpcclients
