package jsonx

import (
	"strconv"
	"time"
)

// Members is a JSON object under construction, for the few records that every job
// writes: the encoder's reflection, and its second scan of raw values, would cost more
// than the job itself. Keys must need no escapes. Empty values are left out.
type Members []byte

// Begin starts an object at the end of buffer.
func Begin(buffer []byte) Members { return append(buffer, '{') }

// End closes the object.
func (m Members) End() []byte { return append(m, '}') }

// Key starts a member, whose value the caller appends.
func (m Members) Key(key string) Members {
	if m[len(m)-1] != '{' {
		m = append(m, ',')
	}
	return append(append(append(m, '"'), key...), '"', ':')
}

// Raw adds a value that is valid and compact already.
func (m Members) Raw(key string, value []byte) Members {
	if len(value) == 0 {
		return m
	}
	return append(m.Key(key), value...)
}

// Text adds a string.
func (m Members) Text(key, value string) Members {
	if value == "" {
		return m
	}
	return AppendString(m.Key(key), value)
}

// Int adds a number.
func (m Members) Int(key string, value int64) Members {
	if value == 0 {
		return m
	}
	return strconv.AppendInt(m.Key(key), value, 10)
}

// Flag adds true.
func (m Members) Flag(key string, value bool) Members {
	if !value {
		return m
	}
	return append(m.Key(key), "true"...)
}

// Time adds a time.
func (m Members) Time(key string, value time.Time) Members {
	if value.IsZero() {
		return m
	}
	return append(value.AppendFormat(append(m.Key(key), '"'), time.RFC3339Nano), '"')
}

// AppendString appends text as a JSON string.
func AppendString(buffer []byte, text string) []byte {
	if !NeedsNoEscapes(text) {
		return append(buffer, Must(text)...)
	}
	return append(append(append(buffer, '"'), text...), '"')
}

// NeedsNoEscapes reports whether text is ASCII that a JSON string holds as it is.
func NeedsNoEscapes(text string) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}
