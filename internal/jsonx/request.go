package jsonx

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

// DecodeRequest reads a JSON object into a struct, and refuses fields that it lacks. Raw values come out compact.
// The error is for the sender.
func DecodeRequest(body []byte, into any) error {
	body, err := Object(body)
	if err != nil {
		return fmt.Errorf("the body is %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
	if misfit, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("the field %q cannot be a JSON %s", misfit.Field, misfit.Value)
	} else if misread, ok := errors.AsType[*time.ParseError](err); ok {
		return BadTime(misread.Value)
	} else if err != nil {
		return fmt.Errorf("the body does not fit: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// BadTime is the error for a text that should be a time.
func BadTime(text string) error {
	return fmt.Errorf("%.40q is not an RFC 3339 time, such as 2030-01-31T09:00:00Z", text)
}
