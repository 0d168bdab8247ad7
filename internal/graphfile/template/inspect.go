package template

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// varying are jq's functions whose result differs between tries or workers.
var varying = []string{"now", "localtime", "strflocaltime", "input", "inputs", "input_filename", "input_line_number"}

// formats are jq's. It reports any other only when the expression runs.
var formats = []string{"@base64", "@base64d", "@csv", "@html", "@json", "@sh", "@text", "@tsv", "@uri", "@urid"}

// overItems are the common functions that take no text as their input.
var overItems = []string{"map", "map_values", "keys", "keys_unsorted", "has", "to_entries", "with_entries", "add", "first", "last", "sort", "sort_by", "group_by"}

// usage is what an expression mentions.
type usage struct {
	names   map[string]bool // of functions and variables
	env     []string
	members [][2]string
	indexed []string
	input   bool
}

func inspect(query *gojq.Query) (usage, error) {
	u := usage{names: map[string]bool{}}
	var problem error
	walk(reflect.ValueOf(query), func(node any) {
		switch node := node.(type) {
		case *gojq.String:
			problem = cmp.Or(problem, checkFormat(node.Format))
		case *gojq.Query:
			if from := node.Left; node.Op == gojq.OpPipe && node.Patterns == nil && from.Term != nil && isVariable(from.Term) && from.Term.SuffixList == nil && takesItems(node.Right) {
				u.indexed = append(u.indexed, from.Term.Func.Name)
			}
		case *gojq.ObjectKeyVal:
			u.names[node.Key] = u.names[node.Key] || node.Key != "" && node.Key[0] == '$' // {$item}
			u.input = u.input || node.Val == nil
		case *gojq.Term:
			u.input = u.input || node.Type == gojq.TermTypeIdentity || node.Type == gojq.TermTypeIndex || node.Type == gojq.TermTypeRecurse
			if problem = cmp.Or(problem, checkFormat(node.Format)); node.Func == nil {
				return
			}
			if isVariable(node) && indexes(node.SuffixList) {
				u.indexed = append(u.indexed, node.Func.Name)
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
	for name, used := range u.names {
		if used && strings.HasPrefix(strings.TrimPrefix(name, "$"), "_cairn") { // guard's own, which trust their arguments
			return u, &UnknownError{name}
		}
	}
	if u.names["$ENV"] {
		return u, errors.New("$ENV is not available; write env.NAME")
	}
	if i := slices.IndexFunc(varying, func(name string) bool { return u.names[name] }); i >= 0 {
		return u, fmt.Errorf("%s is not available, because every try must compute the same values; pass the value in the job's input", varying[i])
	}
	return u, problem
}

func checkFormat(format string) error {
	if format == "" || slices.Contains(formats, format) {
		return nil
	}
	return fmt.Errorf("jq has no format %s; it has %s", format, strings.Join(formats, ", "))
}

// indexes reports whether suffixes begin with .name, [0] or []. Text can be sliced.
func indexes(suffixes []*gojq.Suffix) bool {
	return len(suffixes) > 0 && (suffixes[0].Iter || suffixes[0].Index != nil && !suffixes[0].Index.IsSlice)
}

// takesItems reports whether the first thing that a query does with its input needs an object or a list.
func takesItems(q *gojq.Query) bool {
	for q.Term == nil {
		q = q.Left
	}
	switch t := q.Term; t.Type {
	case gojq.TermTypeIndex:
		return indexes(append([]*gojq.Suffix{{Index: t.Index}}, t.SuffixList...))
	case gojq.TermTypeIdentity:
		return indexes(t.SuffixList)
	default:
		return t.Func != nil && slices.Contains(overItems, t.Func.Name)
	}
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
