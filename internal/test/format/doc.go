// Package format holds samples of what each stored format puts in NATS and Redis,
// and the tests that today's code opens and finishes them. It has no code of its own.
//
// A story is one job of a Go graph, and every format has each story. A scene is some jobs of the graph files in
// testdata/graphs, and shows what came with format 2.
//
// A release's samples are never edited. To take the samples that today's format lacks:
//
//	go test ./internal/test/format -sample
package format
