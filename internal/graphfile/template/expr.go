package template

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// maxSource keeps gojq's compiler, which recurses, within the stack.
const maxSource = 16 << 10

// Expr is one compiled jq expression. It is safe for concurrent use.
type Expr struct {
	// Env lists the environment variables that it names as env.NAME. An
	// expression with any reads nothing else, so it can be run at load.
	Env []string

	query     *gojq.Query
	code      *gojq.Code
	variables []string
}

// Scope is what an expression reads. Numbers in it are json.Number or int.
type Scope interface {
	Input() any
	Variable(name string) any
}

// UnknownVariableError is Compile's error for a variable that is not on offer.
type UnknownVariableError struct{ Name string }

func (e *UnknownVariableError) Error() string { return "there is no variable " + e.Name }

// Compile compiles an expression that may use the given variables.
func Compile(source string, variables []string) (*Expr, error) {
	if strings.TrimSpace(source) == "" {
		return nil, errors.New("the expression is empty")
	}
	if len(source) > maxSource {
		return nil, fmt.Errorf("the expression is %d bytes; the limit is %d", len(source), maxSource)
	}
	query, err := gojq.Parse(source)
	if err != nil {
		return nil, err
	}
	used, err := inspect(query)
	if err != nil {
		return nil, err
	}
	e := &Expr{Env: used.env, query: query}
	for _, name := range variables {
		if used.names[name] {
			e.variables = append(e.variables, name)
		}
	}
	if len(e.Env) > 0 && (used.input || len(e.variables) > 0) {
		return nil, errors.New("env is read at load, so an expression with it cannot read the state or a variable too; use two expressions")
	}
	if e.code, err = gojq.Compile(query, gojq.WithVariables(e.variables)); err != nil {
		if name, ok := strings.CutPrefix(err.Error(), "variable not defined: "); ok {
			return nil, &UnknownVariableError{name}
		}
		return nil, err
	}
	return e, nil
}

// Uses reports whether the expression reads a variable.
func (e *Expr) Uses(variable string) bool { return slices.Contains(e.variables, variable) }

// Eval returns the expression's one result, or nil if it has none. The result
// may share memory with the scope.
func (e *Expr) Eval(ctx context.Context, s Scope) (any, error) {
	values := make([]any, len(e.variables))
	for i, name := range e.variables {
		values[i] = s.Variable(name)
	}
	return run(ctx, e.code, s.Input(), values)
}

// EvalEnv runs an expression that has Env, given those variables as NAME=value.
func (e *Expr) EvalEnv(environ []string) (any, error) {
	code, err := gojq.Compile(e.query, gojq.WithEnvironLoader(func() []string { return environ }))
	if err != nil {
		return nil, err
	}
	return run(context.Background(), code, nil, nil)
}

func run(ctx context.Context, code *gojq.Code, input any, variables []any) (any, error) {
	results := code.RunWithContext(&meter{Context: ctx}, input, variables...)
	first, ok := results.Next()
	if err, failed := first.(error); failed || !ok {
		return nil, err
	}
	if second, ok := results.Next(); ok {
		if err, failed := second.(error); failed {
			return nil, err
		}
		return nil, errors.New("it has more than one result; put it in [ ] to get a list")
	}
	if err := checkSize(first); err != nil {
		return nil, err
	}
	return first, nil
}

// JSON encodes a result, with the keys of objects in order.
func JSON(value any) []byte {
	text, _ := gojq.Marshal(value) // never fails
	return text
}

// Text is a string itself, and any other result as JSON.
func Text(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	return string(JSON(value))
}
