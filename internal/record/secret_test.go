package record

import (
	"strings"
	"testing"
)

func TestAnExportHidesWhatWritesAtAPathPutIntoSecretFields(t *testing.T) {
	r := Records{
		"c:": []byte(`{"version":1,"step":1,"due":[{"id":"a","visit":2}],"visits":{"a":2},"log_to":1}`),
		"w:@0": []byte(`[{"field":"user","op":"set","value":"first-secret","at":["cards",0,"number"]},` +
			`{"field":"user","op":"append","value":[{"number":"second-secret","kind":"visa"}],"at":["cards"]},` +
			`{"field":"user","op":"extend","value":"third-secret","at":["token"]},` +
			`{"field":"user","op":"delete","at":["vault","fourth-secret"]},` +
			`{"field":"user","op":"set","value":"Ada","at":["name"],"index":3}]`),
	}
	const input = `{"user":{"cards":[{"number":""}],"token":"","vault":{}}}`
	exported := Records{}
	for key, value := range r.Exported(r.Mask([]string{"user.cards.number", "user.token", "user.vault"}, []byte(input))) {
		if exported[key] = value; strings.Contains(string(value), "-secret") {
			t.Errorf("record %s is %s", key, value)
		}
	}
	if p, err := exported.Inspect([]byte(input)); err != nil || !strings.Contains(string(p.State), `"kind":"visa"`) || !strings.Contains(string(p.State), `"name":"Ada"`) {
		t.Errorf("the export has the state %s (%v)", p.State, err)
	}
}
