// Package commands holds the subcommands of cmd/cairn, in files named after them.
//
// It links the HTTP API and its page, so packages jobs and worker must not import it.
package commands
