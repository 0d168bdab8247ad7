package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/jobs"
)

func (s *site) enqueueFile(text string, flags ...string) string {
	s.t.Helper()
	command := s.Command("enqueue", append([]string{"echo", "--file", "-"}, flags...)...)
	command.Stdin = strings.NewReader(text)
	return command.Must(s.t)
}

func TestOddIDsWorkAndNeverCollide(t *testing.T) {
	s := newSite(t, echo)
	ids := []string{
		"a.b", "a b", "a_b", "A_B", "a%20b", "a*", "a>", "*", ">", "{a}", "{a}b", "{}", "a:b", "a/b", "a", " a", "a ", "%20a", "-a", "--json",
		"é", "e\u0301", "🙂", `"; drop`, "1", "1.0", strings.Repeat("x", 256), " " + strings.Repeat("é", 127),
	}
	var file string
	for i, id := range ids {
		file += fmt.Sprintf("{\"id\": %s, \"n\": %d}\n", jsonx.Must(id), i)
	}
	s.worker()
	records := decodeLines[jobs.Record](t, s.enqueueFile(file, "--id-field", "id", "--wait"))
	if len(records) != len(ids) {
		t.Fatalf("%d records for %d jobs", len(records), len(ids))
	}
	for i, line := range slices.Collect(strings.Lines(file)) {
		if records[i].ID != ids[i] {
			t.Errorf("id %q came back as %q", ids[i], records[i].ID)
		}
		wantJSON(t, "the output", s.show(ids[i]).Output, line)
	}
}

func TestAJobFileIsEnqueuedInOrder(t *testing.T) {
	s := newSite(t)
	path := writeFile(t, filepath.Join(t.TempDir(), "jobs.json"), "\uFEFF[\r\n{\"id\": 12345678901234567890123},\r\n\r\n{\"id\": \"b\"}]")
	if got := s.enqueue("echo", "--file", path, "--id-field", "id", "--json"); got != `{"id":"12345678901234567890123"}`+"\n"+`{"id":"b"}` {
		t.Errorf("enqueue printed %q", got)
	}
	if ids := strings.Fields(s.enqueueFile(strings.Repeat("{}\n", 5000))); len(slices.Compact(ids)) != 5000 || s.messages("CAIRN_JOBS") != 5002 {
		t.Errorf("%d ids and %d messages", len(ids), s.messages("CAIRN_JOBS"))
	}
}

func TestAFileWithABadLineEnqueuesNothing(t *testing.T) {
	s := newSite(t)
	s.cairn("setup")
	for want, line := range map[string]string{
		"not valid JSON":                       `{"id": tea}`,
		"not a JSON object":                    `"tea"`,
		`no field "id"`:                        `{"ID": 3}`,
		"an id is a string or a number":        `{"id": null}`,
		"is 257 bytes; the limit is 256":       `{"id": "` + strings.Repeat("x", 257) + `"}`,
		"not printable":                        `{"id": "a\nb"}`,
		"is 524303 bytes; the limit is 524288": `{"id":3,"a":"` + strings.Repeat("x", 512<<10) + `"}`,
		"201 levels deep; the limit is 200":    `{"id": 3, "a": ` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + "}",
	} {
		path := writeFile(t, filepath.Join(t.TempDir(), "jobs.jsonl"), "{\"id\": 1}\n\n"+line+"\n{\"id\": 4}\n")
		result := s.Command("enqueue", "echo", "--file", path, "--id-field", "id").Run(t)
		wantRefusal(t, result, 1, "jobs.jsonl: line 3: ", want, "nothing was enqueued")
	}
	path := writeFile(t, filepath.Join(t.TempDir(), "jobs.jsonl"), "{}\n{}\n")
	wantRefusal(t, s.Command("enqueue", "echo", "--file", path, "--max-file-bytes", "5").Run(t), 1, "it is 6 bytes; the limit is 5")
	wantRefusal(t, s.Command("enqueue", "echo", "--file", path, "--id", "x").Run(t), 2, "use --id-field")
	wantRefusal(t, s.Command("enqueue", "echo", path).Run(t), 2, "use --file")
	wantRefusal(t, s.Command("enqueue", "echo", "--file", path+"x").Run(t), 1, "no such file")
	if n := s.messages("CAIRN_JOBS"); n != 0 {
		t.Errorf("%d jobs were enqueued", n)
	}
}

func TestAFullStreamSaysWhichJobsAreStored(t *testing.T) {
	s := newSite(t)
	s.cairn("setup")
	config := s.stream("CAIRN_JOBS").CachedInfo().Config
	config.MaxMsgs = 2
	_, err := s.jetStream().UpdateStream(t.Context(), config)
	must(t, err)
	path := writeFile(t, filepath.Join(t.TempDir(), "jobs.jsonl"), `{"id": 1}`+"\n"+`{"id": 2}`+"\n"+`{"id": 3}`)
	result := s.Command("enqueue", "echo", "--file", path, "--id-field", "id").Run(t)
	if result.Status != 1 || result.Stdout != "1\n2\n" {
		t.Errorf("enqueue gave %+v", result)
	}
	wantText(t, result.Stderr, "line 3: the job stream is full", "2 of 3 jobs")
}

func inputOfSize(size int) string { return `{"a":"` + strings.Repeat("x", size-len(`{"a":""}`)) + `"}` }

func TestTheInputLimit(t *testing.T) {
	s := newSite(t, echo)
	s.worker()
	s.enqueueFile(inputOfSize(512<<10), "--wait")
	// The stream leaves room for headers, so the worker refuses what slips into that.
	s.publish("echo", inputOfSize(512<<10+1), nats.Header{"Cairn-Job-Id": {"over"}})
	wantText(t, s.settled("over", jobs.Dead).Failure.Message, "524289 bytes; the limit is 524288")
	if _, err := s.jetStream().Publish(t.Context(), "cairn.jobs.default.echo", []byte(inputOfSize(600<<10))); err == nil {
		t.Error("the stream took 600 KiB")
	}

	s.cairn("setup", "--namespace", "big", "--max-input-bytes", "700000")
	s.worker("--namespace", "big", "--max-input-bytes", "700000")
	s.enqueueFile(inputOfSize(700_000), "--wait", "--namespace", "big")
}

func TestLimitsAreNamedWithTheSize(t *testing.T) {
	s := newSite(t,
		`{name: wide, start: a, nodes: {a: {each: "${[range(.n)]}"}}}`,
		`{name: big, start: a, nodes: {a: {set: {text: '${"x" * .n}'}}}}`,
		`{name: deep, start: a, nodes: {a: {graph: deep}}}`,
		`{name: long, start: a, nodes: {a: {route: [{if: "${true}", to: a}, {to: end}]}}}`)
	s.worker("--max-state-bytes", "100000", "--max-steps", "50")
	for graph, c := range map[string]struct {
		input string
		class failure.Class
		parts []string
	}{
		"wide": {`{"n": 10001}`, failure.Structural, []string{"10001", "10000"}},
		"big":  {`{"n": 100001}`, failure.Invalid, []string{"limit is 100000"}},
		"deep": {`{}`, failure.Structural, []string{"16"}},
		"long": {`{}`, failure.Structural, []string{"50"}},
	} {
		f := s.settled(s.enqueue(graph, c.input), jobs.Dead).Failure
		if wantText(t, f.Message, c.parts...); f.Class != c.class {
			t.Errorf("%s failed with %+v", graph, f)
		}
	}
}
