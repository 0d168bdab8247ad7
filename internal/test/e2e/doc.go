// Package e2e holds tests that run the built commands against real servers, as a user would.
package e2e
