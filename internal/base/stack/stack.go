// Package stack saves short-lived goroutines the cost of growing their stacks.
package stack

// Grow gives a new goroutine an 8 KiB stack while it has few frames to copy. Left
// alone, it would get there in two steps from deep inside the JSON decoder.
// Reusing goroutines would do as well, but a node may leave its own locked to a thread.
func Grow() { frame(-1) }

// frame reserves its array on entry, and is never asked to touch it.
//
//go:noinline
func frame(i int) byte {
	if i < 0 {
		return 0
	}
	var room [5 << 10]byte
	return room[i]
}
