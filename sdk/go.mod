// No Go code lives here. This file keeps `go test ./...` out of node_modules, where some packages ship Go files.
module github.com/cairn/cairn/sdk

go 1.26.0
