package graph

import (
	"errors"
	"strings"

	"github.com/cairn/cairn/failure"
)

// Redacted returns an error's class and text, after hide. It drops the errors that err wraps, which may hold a secret in any field.
func Redacted(err error, hide func(string) string) *failure.Error {
	clean, detail := failure.Classify(err), err.Error()
	// Classifying an error twice puts its message before it twice.
	for strings.HasPrefix(detail, clean.Message+": ") {
		detail = detail[len(clean.Message+": "):]
	}
	if clean.Err = nil; detail != clean.Message {
		clean.Err = errors.New(hide(detail))
	}
	clean.Message = hide(clean.Message)
	return &clean
}
