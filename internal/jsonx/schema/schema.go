// Package schema checks JSON values against a JSON Schema, with errors that fit on a line.
package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const (
	address       = "cairn:///schema"
	shownProblems = 3
	problemRunes  = 200
)

// Schema is a compiled schema. It is safe for concurrent use.
type Schema struct{ compiled *jsonschema.Schema }

// Compile reads a schema, as draft 2020-12 unless its $schema names another.
// A $ref may only point within it: no file or URL is ever opened.
func Compile(raw json.RawMessage) (*Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(raw))
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid JSON: %w", err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(address, document); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(address)
	if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return nil, fmt.Errorf("the schema refers to %q; only references within it, such as #/$defs/name, are followed", strings.TrimPrefix(outside.URL, "cairn:///"))
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		err = brief(invalid.Err)
	}
	if err != nil {
		return nil, fmt.Errorf("not a valid JSON Schema: %s", strings.ReplaceAll(err.Error(), address, ""))
	}
	return &Schema{compiled}, nil
}

// Validate says how a JSON value departs from the schema, or returns nil.
func (s *Schema) Validate(value json.RawMessage) error {
	decoded, err := jsonschema.UnmarshalJSON(bytes.NewReader(value))
	if err != nil {
		return fmt.Errorf("not valid JSON: %w", err)
	}
	return s.ValidateDecoded(decoded)
}

// ValidateDecoded is Validate for a value decoded with numbers as json.Number.
func (s *Schema) ValidateDecoded(value any) error { return brief(s.compiled.Validate(value)) }

var english = message.NewPrinter(language.English)

// brief flattens the validator's tree of causes into its first few leaves.
func brief(err error) error {
	tree, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	problems := leaves(tree, nil)
	slices.Sort(problems) // the validator walks maps
	problems = slices.Compact(problems)
	if more := len(problems) - shownProblems; more > 0 {
		problems = append(problems[:shownProblems], fmt.Sprintf("and %d more", more))
	}
	return errors.New(strings.Join(problems, "; "))
}

func leaves(e *jsonschema.ValidationError, found []string) []string {
	for _, cause := range e.Causes {
		found = leaves(cause, found)
	}
	if len(e.Causes) > 0 {
		return found
	}
	if extra, ok := e.ErrorKind.(*kind.AdditionalProperties); ok {
		slices.Sort(extra.Properties)
	}
	problem := e.ErrorKind.LocalizedString(english)
	if len(e.InstanceLocation) > 0 {
		problem = "at /" + strings.Join(e.InstanceLocation, "/") + ": " + problem
	}
	return append(found, fmt.Sprintf("%.*s", problemRunes, problem))
}

// ErrUnusable is in the error of Check if the fault lies with the schema.
var ErrUnusable = errors.New("its schema is unusable")

// Check is the check of an answer to a question, whoever gives it. With no schema, every answer passes.
func Check(raw, answer json.RawMessage) error {
	if raw == nil {
		return nil
	}
	compiled, err := Compile(raw)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnusable, err)
	}
	return compiled.Validate(answer)
}
