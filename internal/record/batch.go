package record

import "slices"

// Batch is a set of changes to Records that is stored whole or not at all.
// Values are absolute, so storing a batch twice is harmless.
type Batch struct {
	Put    []Record
	Delete []string // before Put
	// Progress is set when a task finished or spent an attempt. Both are bounded,
	// so a store may forgive earlier crashes without letting a job loop.
	Progress bool
}

func (b *Batch) put(key string, value []byte) {
	if b.Put == nil {
		b.Put = make([]Record, 0, 4) // a step's writes, its cursor, its event and at first its outline
	}
	b.Put = append(b.Put, Record{key, value})
}

// Add makes b do what storing b and then next would do. It takes next over.
func (b *Batch) Add(next Batch) {
	b.Progress = b.Progress || next.Progress
	if len(b.Put)+len(b.Delete) == 0 {
		b.Put, b.Delete = next.Put, next.Delete
		return
	}
	if len(next.Delete) > 0 {
		// A store deletes first, so an earlier put would bring the record back.
		deleted := make(map[string]bool, len(next.Delete))
		for _, key := range next.Delete {
			deleted[key] = true
		}
		b.Put = slices.DeleteFunc(b.Put, func(r Record) bool { return deleted[r.Key] })
	}
	b.Put, b.Delete = append(b.Put, next.Put...), append(b.Delete, next.Delete...)
}

// Underlay makes b do what storing records and then b would do.
func (b *Batch) Underlay(records []Record) {
	if len(records) == 0 {
		return
	}
	taken := map[string]bool{}
	for _, key := range b.Delete {
		taken[key] = true
	}
	for _, put := range b.Put {
		taken[put.Key] = true
	}
	for _, r := range slices.Backward(records) {
		if !taken[r.Key] {
			b.Put, taken[r.Key] = append(b.Put, r), true
		}
	}
}

// Size is the bytes of the values that the batch stores.
func (b Batch) Size() int {
	size := 0
	for _, record := range b.Put {
		size += len(record.Value)
	}
	return size
}
