package deadletter

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/jobs"
)

// exported is an Entry that record.ParseExport can read.
type exported struct {
	Entry
	Format     record.Format              `json:"format"`
	Namespace  string                     `json:"namespace"`
	Checkpoint map[string]json.RawMessage `json:"checkpoint"`
	Gaps       []record.Gap               `json:"hidden,omitempty"`
}

// Export writes one line of JSON for each selected job: its [Entry] and its
// checkpoint. `cairn graph run` and cairntest go on from such a line as a replay
// would, and call no effect that is on record. Secret fields are hidden, and "hidden" lists
// the values for which such a run needs stand-ins. It returns the number of lines.
func (c *Client) Export(ctx context.Context, s Selection, w io.Writer) (lines int, err error) {
	for line, err := range readAll(ctx, c, s, func(l letter) ([]byte, error) { return c.export(ctx, l) }) {
		if err == nil && line != nil {
			if _, err = w.Write(append(line, '\n')); err == nil {
				lines++
			}
		}
		if err != nil {
			return lines, err
		}
	}
	return lines, nil
}

// export returns nil for a job that has moved on since the selection was made.
func (c *Client) export(ctx context.Context, l letter) ([]byte, error) {
	e, j, err := c.whole(ctx, l)
	if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && e.Status != jobs.Dead {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	mask := j.Mask()
	line := exported{Entry: e, Format: j.Format, Namespace: string(c.handover.Namespace)}
	if line.Input != nil && mask != nil {
		line.Input, line.Checkpoint, line.Gaps = j.Records.Masked(j.Input, mask)
	} else {
		line.Checkpoint = j.Records.Exported(mask)
	}
	if line.Input == nil {
		line.Input = jsonx.Must(string(e.InputBytes)) // which is no object either, so the run fails as the job did
	}
	return jsonx.Marshal(line)
}
