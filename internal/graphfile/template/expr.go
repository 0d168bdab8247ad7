package template

import (
	"context"
	"encoding/json"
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
	// Members lists what it takes from variables by name, as {"$job", "id"}.
	Members [][2]string
	// Indexed lists the variables that it takes for an object or a list.
	Indexed []string

	query     *gojq.Query
	code      *gojq.Code
	variables []string
	reads     reads
	path      *path // if the expression is no more than that
}

// Scope is what an expression reads. Numbers in it are json.Number or int.
type Scope interface {
	// State returns an object with at least the named fields, or all of them for nil.
	State(fields []string) any
	Field(name string) any
	Variable(name string) any
}

// UnknownError is Compile's error for a variable or function that does not exist.
type UnknownError struct {
	Name string // a variable's begins with $
}

func (e *UnknownError) Error() string {
	if e.Name[0] == '$' {
		return "there is no variable " + e.Name
	}
	return "jq has no function " + e.Name
}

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
		return nil, explain(err)
	}
	if query.Term == nil && query.Left == nil || query.Meta != nil || len(query.Imports) > 0 {
		return nil, errors.New("this is not an expression")
	}
	used, err := inspect(query)
	if err != nil {
		return nil, err
	}
	e := &Expr{Env: used.env, Members: used.members, Indexed: used.indexed, path: pathOf(query), reads: reads{fields: []string{}}}
	if e.reads.query(query); e.reads.all {
		e.reads.fields = nil
	}
	for _, name := range variables {
		if used.names[name] {
			e.variables = append(e.variables, name)
		}
	}
	if len(e.Env) > 0 && (used.input || len(e.variables) > 0) {
		return nil, errors.New("env is read at load, so an expression with it cannot read the state or a variable too; use two expressions")
	}
	if e.query, err = guard(query); err != nil {
		return nil, err
	}
	if e.code, err = e.compile(); err != nil {
		return nil, explain(err)
	}
	return e, nil
}

func (e *Expr) compile(options ...gojq.CompilerOption) (*gojq.Code, error) {
	options = append(options, withVariables(e.variables))
	return gojq.Compile(e.query, slices.Concat(options, guardFunctions, decimalFunctions, sliceFunctions)...)
}

// withVariables adds the one by which run gives its meter to guard's functions.
func withVariables(names []string) gojq.CompilerOption {
	return gojq.WithVariables(append(slices.Clip(names), "$_cairn"))
}

// Reads returns the fields of the state that the expression reads, unless it may read all.
func (e *Expr) Reads() (fields []string, all bool) { return e.reads.fields, e.reads.all }

// Paths returns the paths into the state that the expression is known to follow, such as {"order", "id"}.
func (e *Expr) Paths() [][]string { return e.reads.paths }

// Uses reports whether the expression reads a variable.
func (e *Expr) Uses(variable string) bool { return slices.Contains(e.variables, variable) }

// Alias returns the variable or else the field that the expression names, if it
// does nothing else. Its value can then be copied with no decoding.
func (e *Expr) Alias() (variable, field string) {
	switch p := e.path; {
	case p != nil && len(p.keys) == 0:
		return p.variable, ""
	case p != nil && len(p.keys) == 1 && p.variable == "":
		return "", p.keys[0]
	}
	return "", ""
}

// Eval returns the expression's one result, or nil if it has none. The result
// may share memory with the scope.
func (e *Expr) Eval(ctx context.Context, s Scope) (any, error) {
	if e.path != nil {
		if value, ok := e.path.follow(s); ok {
			return value, nil
		}
	}
	values := make([]any, len(e.variables), len(e.variables)+1) // and the meter
	for i, name := range e.variables {
		values[i] = s.Variable(name)
	}
	return run(ctx, e.code, s.State(e.reads.fields), values)
}

// EvalEnv runs an expression that has Env, given those variables as NAME=value.
func (e *Expr) EvalEnv(environ []string) (any, error) {
	code, err := e.compile(gojq.WithEnvironLoader(func() []string { return environ }))
	if err != nil {
		return nil, err
	}
	return run(context.Background(), code, nil, nil)
}

func run(ctx context.Context, code *gojq.Code, input any, variables []any) (any, error) {
	for try := 1; ; try++ {
		result, err := runOnce(ctx, code, input, variables)
		if !errors.Is(err, errGrowth) || atFault(try) {
			return result, err
		}
	}
}

func runOnce(ctx context.Context, code *gojq.Code, input any, variables []any) (any, error) {
	m := &meter{Context: ctx}
	defer m.stop()
	results := code.RunWithContext(m, input, append(variables, m)...)
	first, ok := results.Next()
	if err, failed := first.(error); failed || !ok {
		return nil, checkError(err)
	}
	if second, ok := results.Next(); ok {
		if err, failed := second.(error); failed {
			return nil, checkError(err)
		}
		return nil, errors.New("it has more than one result; put it in [ ] to get a list")
	}
	if err := checkFormatted(first, "json"); err != nil {
		return nil, err
	}
	return first, nil
}

// checkError refuses error(…) of a value that is too large, since its message is that value as JSON.
func checkError(err error) error {
	if raised, ok := errors.AsType[gojq.ValueError](err); ok {
		if limit, ok := errors.AsType[LimitError](checkFormatted(raised.Value(), "text")); ok {
			return limit
		}
	}
	return err
}

// JSON encodes a result, with the keys of objects in order.
func JSON(value any) []byte {
	text, _ := gojq.Marshal(value) // never fails
	return text
}

// Text is a string itself, and any other result as JSON.
func Text(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case json.Number:
		return string(v)
	}
	return string(JSON(value))
}
