package record

import (
	"encoding/json"
	"maps"

	"github.com/cairn/cairn/internal/jsonx"
)

// Labels returns those that the job's steps have given it. The ones that it began with are not among its records.
func (r Records) Labels() (labels map[string]string) {
	_, _ = r.read(KeyLabels, &labels) // the steps give them again
	return labels
}

// AllLabels lays those over the ones that the job began with, since they may hide one that has turned out to be secret.
// The result may be began itself.
func (r Records) AllLabels(began map[string]string) map[string]string {
	later := r.Labels()
	if later == nil {
		return began
	}
	all := map[string]string{}
	maps.Copy(all, began)
	maps.Copy(all, later)
	return all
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
