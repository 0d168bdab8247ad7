// Package format holds samples of what each stored format puts in NATS and Redis,
// and the test that today's code opens and finishes them. It has no code of its own.
//
// A release's samples are never edited. To take samples of a new format:
//
//	go test ./internal/test/format -sample
package format
