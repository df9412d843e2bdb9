// Package compat proves that programs written for RocketMQ run unchanged. Its tests run scenarios
// with Apache's Java clients of both generations, its Go client and mqadmin against `uringmq serve`.
// TestSystemEcosystem adds PyPI's rocketmq, the Spring Boot starter and rocketmq-proxy.
// With -apache they run the same scenarios against Apache's own broker, which is the oracle.
//
//	go test -tags system ./test/compat
//	go test -tags system ./test/compat -apache
//	go test -tags system ./test/compat -run 'TestSystemClients/java4/Retries'
//
// They need a JDK, 17 or later, and Maven, which fetches the jars once into the user's cache folder.
// The Python client needs x86-64 and pip, and the proxy needs root for a network of its own.
// The scenarios in testdata/java run with both generations, and those in testdata/java4 and
// testdata/java5 with one. Where the two brokers differ on purpose, a scenario says so with APACHE,
// or in Go with *apache. The table of clients in docs/compatibility.md is checked against the
// scenarios' names, so a feature that a client has needs a scenario.
package compat
