package graphfile

import (
	"io/fs"
	"maps"
	"os"
)

// Stamp is the state of the files that [Load] would read, taken without reading them. A graph
// refers to others only by name, so these files and the environment are all that a Load depends on.
type Stamp struct {
	files   map[string]fs.FileInfo // through links; nil for one that leads nowhere
	problem string                 // why the files cannot be listed
}

// StampOf looks at the files at paths.
func StampOf(paths []string) Stamp {
	names, err := findFiles(paths)
	if err != nil {
		return Stamp{problem: err.Error()}
	}
	s := Stamp{files: map[string]fs.FileInfo{}}
	for _, name := range names {
		s.files[name], _ = os.Stat(name) // Load says why it failed
	}
	return s
}

// Equal reports whether no file was added, removed, written or replaced between two stamps.
func (s Stamp) Equal(other Stamp) bool {
	return s.problem == other.problem && maps.EqualFunc(s.files, other.files, func(a, b fs.FileInfo) bool {
		if a == nil || b == nil {
			return a == b
		}
		return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
	})
}

// Rereadable is false if a file is a pipe or the like, which gives its text only once.
func (s Stamp) Rereadable() bool {
	for _, info := range s.files {
		if info != nil && !info.Mode().IsRegular() {
			return false
		}
	}
	return true
}
