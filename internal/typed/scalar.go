package typed

import (
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cairn/cairn/internal/jsonx"
)

// The commonest values need no encoding/json. These functions decline the rest, and all that is wrong.

// decodeScalar reads valid JSON. A string shares the memory of raw.
func decodeScalar(raw string, into reflect.Value) bool {
	switch kind := into.Kind(); {
	case kind == reflect.String && raw[0] == '"' && !strings.Contains(raw, `\`) && utf8.ValidString(raw):
		into.SetString(raw[1 : len(raw)-1])
	case kind == reflect.Bool && (raw == "true" || raw == "false"):
		into.SetBool(raw == "true")
	case into.CanInt():
		n, err := strconv.ParseInt(raw, 10, 64)
		if err != nil || into.OverflowInt(n) {
			return false
		}
		into.SetInt(n)
	case into.CanUint():
		n, err := strconv.ParseUint(raw, 10, 64)
		if err != nil || into.OverflowUint(n) {
			return false
		}
		into.SetUint(n)
	default:
		return false
	}
	return true
}

func encodeScalar(v reflect.Value) (string, bool) {
	switch kind := v.Kind(); {
	case kind == reflect.String && v.Len() == 0:
		return `""`, true
	case kind == reflect.String && jsonx.NeedsNoEscapes(v.String()):
		return `"` + v.String() + `"`, true
	case kind == reflect.Bool:
		return strconv.FormatBool(v.Bool()), true
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10), true
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10), true
	}
	return "", false
}
