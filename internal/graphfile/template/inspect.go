package template

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/itchyny/gojq"
)

// varying are jq's functions whose result differs between tries or workers.
var varying = []string{"now", "localtime", "strflocaltime", "input", "inputs", "input_filename", "input_line_number"}

// usage is what an expression mentions.
type usage struct {
	names   map[string]bool // of functions and variables
	env     []string
	members [][2]string
	input   bool
}

func inspect(query *gojq.Query) (usage, error) {
	u := usage{names: map[string]bool{}}
	var problem error
	walk(reflect.ValueOf(query), func(node any) {
		switch node := node.(type) {
		case *gojq.ObjectKeyVal:
			u.names[node.Key] = u.names[node.Key] || node.Key != "" && node.Key[0] == '$' // {$item}
			u.input = u.input || node.Val == nil
		case *gojq.Term:
			u.input = u.input || node.Type == gojq.TermTypeIdentity || node.Type == gojq.TermTypeIndex || node.Type == gojq.TermTypeRecurse
			if node.Func == nil {
				return
			}
			u.names[node.Func.Name] = true
			var member string
			if len(node.SuffixList) > 0 && node.SuffixList[0].Index != nil {
				member = node.SuffixList[0].Index.Name
			}
			switch {
			case node.Func.Name == "env" && member == "":
				problem = errors.New("name one environment variable, as env.NAME")
			case node.Func.Name == "env":
				u.env = append(u.env, member)
			case member != "" && isVariable(node):
				u.members = append(u.members, [2]string{node.Func.Name, member})
			}
		}
	})
	if u.names["$ENV"] {
		return u, errors.New("$ENV is not available; write env.NAME")
	}
	if i := slices.IndexFunc(varying, func(name string) bool { return u.names[name] }); i >= 0 {
		return u, fmt.Errorf("%s is not available, because every try must compute the same values; pass the value in the job's input", varying[i])
	}
	return u, problem
}

// walk visits the nodes of a syntax tree, children first. gojq has no visitor,
// and reflection misses none of its node types.
func walk(v reflect.Value, visit func(node any)) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			walk(v.Elem(), visit)
			visit(v.Interface())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			walk(v.Field(i), visit)
		}
	case reflect.Slice:
		for i := range v.Len() {
			walk(v.Index(i), visit)
		}
	}
}
