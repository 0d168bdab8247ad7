// Package faults holds only tests: each breaks a worker, a server or the network
// between them, and checks the guarantees in docs/guarantees.md on real servers.
package faults
