// Package e2e tests a whole node in this process, through its sockets.
package e2e
