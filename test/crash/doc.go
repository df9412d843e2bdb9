// Package crash has no code, only the tests that crash a store on the
// simulated device and compare what survives with a model. docs/architecture.md
// says how to run them for longer, and how to replay a seed.
package crash
