package jsonx

import "testing"

func TestEqualValuesAndNoOthersHaveOneDigest(t *testing.T) {
	seen := map[string]string{}
	for _, group := range [][]string{
		{`{"a":1,"b":[true,null]}`, " {\n\"b\" : [ true , null ], \"\\u0061\": 1.0 } ", `{"a":2,"b":[true,null],"a":10e-1}`},
		{`{"a":1,"b":[null,true]}`}, {`{"a":"1"}`}, {`{"a":1}`}, {`{"a":-1}`}, {`{"a":10}`, `{"a":1E+1}`}, {`{"a":0}`, `{"a":-0.00}`},
		{`{"a":12345678901234567890}`}, {`{"a":12345678901234567891}`}, {`{"a":1e999999999}`}, {`{"a":1e99999999999}`},
		{`{"a":["x","y"]}`}, {`{"a":["x,1:y"]}`}, {`{"a":null}`}, {`{}`}, {`not JSON`}, {``},
	} {
		digest := InputDigest("id", []byte(group[0]))
		if other, taken := seen[digest]; taken {
			t.Errorf("%s and %s have one digest", other, group[0])
		}
		seen[digest] = group[0]
		for _, text := range group[1:] {
			if InputDigest("id", []byte(text)) != digest {
				t.Errorf("%s and %s differ", group[0], text)
			}
		}
	}
}

func TestANewFieldWithNoValueChangesNoItem(t *testing.T) {
	essence := func(text string) string { return string(Essential([]byte(text))) }
	if essence(`{"to":"ann"}`) != essence(`{"to":"ann","memo":"","n":0,"tags":null,"meta":{"x":false}}`) || essence(`[0,1]`) == essence(`[1]`) {
		t.Error("members with zero values must not count, and a list's items must")
	}
}
