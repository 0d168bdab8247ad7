package template

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// habits are the tokens of other languages, and what to write in jq.
var habits = map[string]string{
	"'": `jq's strings take double quotes, as in '${.status == "paid"}'`,
	"&": `write "and" for &&`,
	"|": `write "or" for ||`,
	"!": `write (…) | not for !`,
	"=": `write == to compare`,
}

// explain rewords gojq's errors, of which only the parser's have a type.
func explain(err error) error {
	if syntax, ok := errors.AsType[*gojq.ParseError](err); ok && habits[syntax.Token] != "" {
		return fmt.Errorf("%w; %s", err, habits[syntax.Token])
	}
	if name, ok := strings.CutPrefix(err.Error(), "variable not defined: "); ok {
		return &UnknownError{name}
	}
	if signature, ok := strings.CutPrefix(err.Error(), "function not defined: "); ok {
		name, count, _ := strings.Cut(signature, "/")
		if slices.Contains(Functions(), name) {
			return fmt.Errorf("%s takes another number of arguments than %s; semicolons separate them", name, count)
		}
		return &UnknownError{name}
	}
	return err
}

// Functions lists the names of jq's functions.
func Functions() []string {
	query, _ := gojq.Parse(`builtins[] | split("/")[0]`) // is valid
	var names []string
	for results := query.Run(nil); ; {
		name, ok := results.Next()
		if !ok {
			return names
		}
		names = append(names, Text(name))
	}
}
