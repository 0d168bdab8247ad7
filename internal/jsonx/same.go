package jsonx

import "bytes"

// Same reports whether two texts are valid JSON for the same value.
func Same(one, other string) bool {
	a, errOne := Compact([]byte(one))
	b, errOther := Compact([]byte(other))
	return errOne == nil && errOther == nil && bytes.Equal(Canonical(a), Canonical(b))
}
