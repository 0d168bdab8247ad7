package graphfile

import (
	"hash/maphash"
	"io/fs"
	"maps"
	"os"
)

// Stamp is the state of the files that [Load] would read. A graph
// refers to others only by name, so these files and the environment are all that a Load depends on.
type Stamp struct {
	files   map[string]fileStamp
	problem string // why the files cannot be listed
}

type fileStamp struct {
	info fs.FileInfo // through links; nil for one that leads nowhere
	// sum is of the text, since a save may keep the size and the time, as `cp -p` does.
	sum uint64
}

// mostSummed keeps a stray data file from slowing every look.
const mostSummed = 4 << 20

var sumSeed = maphash.MakeSeed()

// stampFile ignores errors, which Load reports.
func stampFile(name string) (s fileStamp) {
	if s.info, _ = os.Stat(name); s.info != nil && s.info.Mode().IsRegular() && s.info.Size() <= mostSummed {
		text, _ := os.ReadFile(name)
		s.sum = maphash.Bytes(sumSeed, text)
	}
	return s
}

// StampOf looks at the files at paths.
func StampOf(paths []string) Stamp {
	names, err := findFiles(paths)
	if err != nil {
		return Stamp{problem: err.Error()}
	}
	s := Stamp{files: map[string]fileStamp{}}
	for _, name := range names {
		s.files[name] = stampFile(name)
	}
	return s
}

// Equal reports whether no file was added, removed, written or replaced between two stamps.
func (s Stamp) Equal(other Stamp) bool {
	return s.problem == other.problem && maps.EqualFunc(s.files, other.files, func(x, y fileStamp) bool {
		a, b := x.info, y.info
		if a == nil || b == nil {
			return a == b
		}
		return x.sum == y.sum && os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
	})
}

// Rereadable is false if a file is a pipe or the like, which gives its text only once.
func (s Stamp) Rereadable() bool {
	for _, file := range s.files {
		if file.info != nil && !file.info.Mode().IsRegular() {
			return false
		}
	}
	return true
}
