//go:build !linux

package template

import "time"

var started = time.Now()

// threadTime falls back on the time that has passed.
func threadTime() time.Duration { return time.Since(started) }
