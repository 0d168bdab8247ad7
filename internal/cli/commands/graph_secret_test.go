package commands

import (
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/sim"
)

func TestARunFromAnExportTakesNoMaskForAValue(t *testing.T) {
	const (
		input = `{"tier":"gold","pin":7,"cards":[{"number":"4242424242"},{"number":"5555555555"}],"spent":"tok_123456"}`
		graph = `{name: g, start: a, secret: [tier, pin, cards.number, spent, total], merge: {total: sum}, nodes: {
			a: {set: {copy: "${.tier}", total: 2, used: "${.spent != null}"}, next: b},
			b: {set: {total: 3}, next: broken},
			broken: {fail: {class: invalid, message: down}, next: c},
			c: {set: {seen: '${[.tier == "gold", .copy == "gold", .pin == 8, .total == 50, (.cards | map(.number | length))]}'}}},
			output: "${{seen}}"}`
		all = `tier="gold" copy="gold" pin=8 total=50 cards.number="1"`
	)
	inFolder(t, map[string]string{"old.yaml": graph, "g.yaml": strings.Replace(graph, "fail: {class: invalid, message: down}, ", "", 1)})
	graphs, err := graphfile.Load([]string{"old.yaml"}, graphfile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	dead, err := sim.Run(t.Context(), graphs[0], sim.Job{Input: []byte(input)})
	if err != nil || dead.Failure == nil {
		t.Fatal(dead, err)
	}
	export := record.Export{Namespace: "test", ID: "test", Graph: "g"}
	export.Input, export.Checkpoint, export.Gaps = dead.Records.Masked([]byte(input), dead.Records.Mask(nil, nil))
	for _, c := range []struct {
		secrets, want string
		status        int
	}{
		{"", "would: cards.number, copy, pin, tier, total. Give each a stand-in value, as in --secret ", 1},
		{`tier="gold" copy="gold" total=5 cards[0].number="1"`, "would: cards.number, pin. Give", 1},
		{all, `{"seen":[true,true,true,true,[1,1]]}`, 0},
		{all + ` tier="lead" cards[1].number="22" spent="x"`, `{"seen":[false,true,true,true,[1,2]]}`, 0},
		{all + " teir=1", `hides nothing named "teir"`, 1},
		{"tier=gold", "text needs quotes", 2},
	} {
		args := []string{"run", "g.yaml", "--from", "-"}
		for secret := range strings.FieldsSeq(c.secrets) {
			args = append(args, "--secret", secret)
		}
		if out, errs, status := cairnGraph(t, string(jsonx.Must(export)), args...); status != c.status || !strings.Contains(out+errs, c.want) {
			t.Errorf("%s gave status %d, %s%s\nwant %s", c.secrets, status, out, errs, c.want)
		}
	}
}
