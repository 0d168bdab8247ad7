package template

import (
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// This file works out how little of the state an expression needs.

// path is an expression such as .order.id or $result.id, which needs no jq.
type path struct {
	variable string // empty for the state
	keys     []string
}

func pathOf(q *gojq.Query) *path {
	if q.Term == nil || len(q.FuncDefs) > 0 {
		return nil
	}
	p := &path{}
	switch t := q.Term; {
	case t.Type == gojq.TermTypeIndex && t.Index.Name != "":
		p.keys = []string{t.Index.Name}
	case isVariable(t):
		p.variable = t.Func.Name
	default:
		return nil
	}
	for _, suffix := range q.Term.SuffixList {
		if suffix.Index == nil || suffix.Index.Name == "" {
			return nil
		}
		p.keys = append(p.keys, suffix.Index.Name)
	}
	return p
}

func isVariable(t *gojq.Term) bool {
	return t.Type == gojq.TermTypeFunc && strings.HasPrefix(t.Func.Name, "$") && t.Func.Name != "$__loc__"
}

// follow returns false if the path leads through something that is no object. jq has the words for that.
func (p *path) follow(s Scope) (any, bool) {
	var value any
	keys := p.keys
	if p.variable != "" {
		value = s.Variable(p.variable)
	} else {
		value, keys = s.Field(keys[0]), keys[1:]
	}
	for _, key := range keys {
		object, ok := value.(map[string]any)
		if !ok {
			return nil, value == nil
		}
		value = object[key]
	}
	return value, true
}

// reads collects the fields that an expression takes from its input. Any form
// that it does not know counts as reading them all.
type reads struct {
	fields []string
	all    bool
	paths  [][]string
}

func (r *reads) query(q *gojq.Query) {
	switch {
	case q == nil:
	case len(q.FuncDefs) > 0, assigns(q.Op):
		r.all = true
	case q.Term != nil:
		r.term(q.Term)
	case q.Op == gojq.OpPipe && len(q.Patterns) == 0:
		r.query(q.Left) // the right side reads the left side's result
	case q.Op == gojq.OpPipe:
		r.all = r.all || slices.ContainsFunc(q.Patterns, func(p *gojq.Pattern) bool { return p.Name == "" })
		fallthrough
	default:
		r.query(q.Left)
		r.query(q.Right)
	}
}

func (r *reads) term(t *gojq.Term) {
	switch t.Type {
	case gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber:
	case gojq.TermTypeIndex:
		r.field(t.Index.Name)
		r.extendPath(t)
	case gojq.TermTypeString:
		r.text(t.Str)
	case gojq.TermTypeQuery:
		r.query(t.Query)
	case gojq.TermTypeArray:
		r.query(t.Array.Query)
	case gojq.TermTypeUnary:
		r.term(t.Unary.Term)
	case gojq.TermTypeObject:
		r.object(t.Object)
	case gojq.TermTypeIf:
		r.conditional(t.If)
	default:
		r.all = r.all || !isVariable(t)
	}
	for _, suffix := range t.SuffixList {
		if index := suffix.Index; index != nil { // in .prices[.item], .item is the input's
			r.text(index.Str)
			r.query(index.Start)
			r.query(index.End)
		}
	}
}

// field takes "" for one whose name is computed or quoted.
func (r *reads) field(name string) {
	if r.all = r.all || name == ""; !slices.Contains(r.fields, name) {
		r.fields = append(r.fields, name)
	}
	if name != "" {
		r.paths = append(r.paths, []string{name})
	}
}

// extendPath adds the names that follow a term's first field to its path.
func (r *reads) extendPath(t *gojq.Term) {
	for _, suffix := range t.SuffixList {
		if t.Index.Name == "" || suffix.Index == nil || suffix.Index.Name == "" {
			return
		}
		last := &r.paths[len(r.paths)-1]
		*last = append(*last, suffix.Index.Name)
	}
}

func (r *reads) text(s *gojq.String) {
	if s != nil {
		for _, q := range s.Queries {
			r.query(q)
		}
	}
}

func (r *reads) object(o *gojq.Object) {
	for _, pair := range o.KeyVals {
		if pair.Val == nil && !strings.HasPrefix(pair.Key, "$") { // {id} is {id: .id}
			r.field(pair.Key)
		}
		r.text(pair.KeyString)
		r.query(pair.KeyQuery)
		r.query(pair.Val)
	}
}

func (r *reads) conditional(c *gojq.If) {
	r.all = r.all || c.Else == nil // which gives the input itself
	r.query(c.Cond)
	r.query(c.Then)
	r.query(c.Else)
	for _, branch := range c.Elif {
		r.query(branch.Cond)
		r.query(branch.Then)
	}
}

func assigns(op gojq.Operator) bool { return op >= gojq.OpAssign && op <= gojq.OpUpdateAlt }
