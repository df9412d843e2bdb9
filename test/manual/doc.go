// Package manual has no code, only the tests that references to the manual lead somewhere.
package manual
