package record

import (
	"strconv"
	"strings"
)

// A frame is one run of one graph. The job's own frame has the path "". A task's
// path is its frame's, then "/thread:node#visit", then ".index" for an item or
// ">" for a router. An undo's path is that of the task which it undoes, and "<".
// A subgraph's frame has the path of the task that called it.
//
// Paths go into idempotency keys, so a change to them would repeat every effect in flight.

// TaskPath is the path of a node's visit in this frame.
func (f *Frame) TaskPath(d Due) string {
	return f.Path + "/" + strconv.Itoa(f.Cursor.Thread) + ":" + d.ID + "#" + strconv.Itoa(d.Visit)
}

// ItemPath is the path of one item of the visit at path.
func ItemPath(path string, index int) string { return path + "." + strconv.Itoa(index) }

// RouterPath is the path of the router of the visit at path.
func RouterPath(path string) string { return path + ">" }

// UndoPath is the path of the undo of the task at path. It does not name the undo's node, so no deploy gives that a second key.
func UndoPath(path string) string { return path + "<" }

// IsUndo reports whether path is that of an undo.
func IsUndo(path string) bool { return strings.HasSuffix(path, "<") }

// InUndo reports whether path is that of an undo, or of a task in its subgraph.
func InUndo(path string) bool { return strings.Contains(path, "<") }

// FrameOf returns the path of the frame that the task at path is in.
func FrameOf(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 0)] }

// FramesAbove lists the paths of the subgraphs that the task at path lies in, outermost first.
func FramesAbove(path string) []string {
	var paths []string
	for i := 1; i < len(path); i++ {
		if path[i] == '/' {
			paths = append(paths, path[:i])
		}
	}
	return paths
}

// NodeOf returns the id of the node at the end of a task's path.
func NodeOf(path string) string {
	id, _, _ := strings.Cut(path[strings.LastIndexByte(path, ':')+1:], "#")
	return id
}

// Under reports whether path is the task or frame at prefix, or lies within it.
func Under(path, prefix string) bool {
	rest, ok := strings.CutPrefix(path, prefix)
	return ok && (rest == "" || rest[0] == '/' || rest[0] == '?')
}

// VisitOf returns the path of the visit that a task, an item, a router or an undo belongs to.
func VisitOf(path string) string {
	visit := strings.LastIndexByte(path, '#') + 1
	if end := strings.IndexAny(path[visit:], ".><"); end >= 0 {
		return path[:visit+end]
	}
	return path
}

// Lineage lists the tasks whose subgraphs lead to the task at path, outermost first, and then that task.
func Lineage(path string) []string { return append(FramesAbove(path), path) }
