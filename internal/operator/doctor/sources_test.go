package doctor

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

func TestSources(t *testing.T) {
	sources := []*jetstream.StreamSource{{Name: "ORDERS"}}
	on := func(version string) map[string]string { return map[string]string{"_nats.ver": version} }
	for _, c := range []struct {
		config jetstream.StreamConfig
		want   string
	}{
		{jetstream.StreamConfig{MaxMsgSize: 100}, ""},
		{jetstream.StreamConfig{Sources: sources, Metadata: on("2.15.0"), MaxMsgSize: -1}, ""},
		{jetstream.StreamConfig{Sources: sources, Metadata: on("2.15.0"), MaxMsgSize: 100}, "max_msg_size"},
		{jetstream.StreamConfig{Sources: sources, Metadata: on("2.14.6")}, "sources"},
		{jetstream.StreamConfig{Sources: sources}, "sources"},
	} {
		var got string
		for _, f := range judgeSources(c.config) {
			if got += f.Setting; f.LosesData {
				t.Errorf("%s would stop workers", f)
			}
		}
		if got != c.want {
			t.Errorf("%+v: found %q; want %q", c.config, got, c.want)
		}
	}
}
