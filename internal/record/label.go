package record

import (
	"encoding/json"

	"github.com/cairn/cairn/internal/jsonx"
)

// Labels returns those that the job's steps have given it. The ones that it began with are not among its records.
func (r Records) Labels() (labels map[string]string) {
	_, _ = r.read(KeyLabels, &labels) // the steps give them again
	return labels
}

// Labelled returns the record of such labels.
func Labelled(labels map[string]string) Record { return Record{KeyLabels, jsonx.Must(labels)} }

// Labels returns those that the batch stores.
func (b Batch) Labels() (labels map[string]string) {
	for _, put := range b.Put {
		if put.Key == KeyLabels {
			_ = json.Unmarshal(put.Value, &labels) // only Labelled writes it
		}
	}
	return labels
}
