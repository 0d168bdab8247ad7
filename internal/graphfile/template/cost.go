package template

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// This file tells how much memory one of jq's functions would take, before it runs.

// The sizes in memory of what jq makes.
const (
	slotBytes   = 16  // an item of a list
	itemBytes   = 32  // that, and the header of the string or the number in it
	objectBytes = 336 // an object of up to eight fields
	fieldBytes  = 48  // a field of a larger one
)

// cost is about the bytes that a call takes. It may stop counting past MaxBytes,
// and may give any figure up to MaxBytes for a call that is sure to fit or to fail.
type cost func(input any, args []any) float64

// costly are the functions that can take many times the memory of their input, with
// the parameters of each of their forms. Only those with a $ are passed to the cost.
var costly = map[string]struct {
	cost  cost
	forms []string
}{
	"split":        {splitCost, []string{"$a", "$a; $b"}},
	"splits":       {piecesCost, []string{"$a", "$a; $b"}},
	"test":         {testCost, []string{"$a", "$a; $b"}},
	"match":        {matchCost(""), []string{"$a", "$a; $b"}},
	"capture":      {matchCost(""), []string{"$a", "$a; $b"}},
	"scan":         {matchCost("g"), []string{"$a", "$a; $b"}},
	"sub":          {replaceCost(""), []string{"$a; text", "$a; text; $b"}},
	"gsub":         {replaceCost("g"), []string{"$a; text", "$a; text; $b"}},
	"explode":      {explodeCost, []string{""}},
	"index":        {searchCost, []string{"$a"}},
	"rindex":       {searchCost, []string{"$a"}},
	"indices":      {indicesCost, []string{"$a"}},
	"fromjson":     {parseCost, []string{""}},
	"to_entries":   {entriesCost, []string{""}},
	"with_entries": {entriesCost, []string{"f"}},
	"transpose":    {transposeCost, []string{""}},
	"flatten":      {flattenCost, []string{"", "$a"}},
	"join":         {joinCost, []string{"$a"}},
	"strftime":     {timeCost, []string{"$a"}},
	"format":       {formatCost, []string{"$a"}},
}

// costDefinitions puts the check before each form of a function. jq's functions
// call one another and not these, so each that a user can call needs its own.
func costDefinitions(name string) string {
	var all strings.Builder
	for _, form := range costly[name].forms {
		values := slices.DeleteFunc(strings.Split(form, "; "), func(p string) bool { return !strings.HasPrefix(p, "$") })
		check := fmt.Sprintf("_cairn_fits(%s)", strings.Join(append([]string{`"` + name + `"`}, values...), "; "))
		if form != "" {
			form = "(" + form + ")"
		}
		passed := form
		if strings.Contains(form, "text") { // a replacement's size is known only as it comes
			check, passed = check+" | _cairn_tally as $t", strings.Replace(form, "text", "text | _cairn_count($t)", 1)
		}
		fmt.Fprintf(&all, "def _cairn_jq_%[1]s%[2]s: %[1]s%[2]s; def %[1]s%[3]s: %[4]s | _cairn_jq_%[1]s%[5]s;",
			name, strings.ReplaceAll(form, "$", ""), form, check, passed)
	}
	return all.String()
}

func asString(value any) string {
	s, _ := value.(string)
	return s
}

// items returns those of a list, or the values of an object.
func items(value any) []any {
	list, _ := value.([]any)
	if object, ok := value.(map[string]any); ok {
		for _, item := range object {
			list = append(list, item)
		}
	}
	return list
}

func count(value any) float64 {
	list, _ := value.([]any)
	object, _ := value.(map[string]any)
	return float64(len(list) + len(object))
}

func splitCost(input any, args []any) float64 {
	if len(args) == 2 {
		return piecesCost(input, args)
	}
	separator, ok := args[0].(string)
	if !ok || size(input)*itemBytes < MaxBytes {
		return 0
	}
	return float64(strings.Count(asString(input), separator)) * itemBytes
}

func explodeCost(input any, _ []any) float64 {
	return float64(utf8.RuneCountInString(asString(input))) * slotBytes
}

// searchCost is for a search in what is not UTF-8, which jq explodes.
func searchCost(input any, args []any) float64 {
	if (size(input)+size(args[0]))*slotBytes <= MaxBytes || utf8.ValidString(asString(input)) && utf8.ValidString(asString(args[0])) {
		return 0
	}
	return explodeCost(input, nil) + explodeCost(args[0], nil)
}

func indicesCost(input any, args []any) float64 {
	const each = slotBytes + 8
	bytes, text, sought := searchCost(input, args), asString(input), asString(args[0])
	if sought == "" || bytes+size(input)*each <= MaxBytes {
		return bytes
	}
	for ; bytes <= MaxBytes; bytes += each {
		i := strings.Index(text, sought)
		if i < 0 {
			break
		}
		text = text[i+1:] // matches may overlap
	}
	return bytes
}

func parseCost(input any, _ []any) float64 {
	text := asString(input)
	bytes, quoted := len(text), false
	for i := 0; i < len(text) && bytes <= MaxBytes; i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == '{':
			bytes += objectBytes
		case c == '[', c == ',':
			bytes += itemBytes
		}
	}
	return float64(bytes)
}

func entriesCost(input any, _ []any) float64 { return count(input) * (objectBytes + itemBytes) }

// transposeCost counts the nulls with which jq pads short rows.
func transposeCost(input any, _ []any) float64 {
	var longest float64
	for _, row := range items(input) {
		longest = max(longest, count(row))
	}
	return longest * (count(input)*slotBytes + 2*itemBytes)
}

// flattenCost relies on _cairn_small to have bounded the walk.
func flattenCost(input any, args []any) float64 {
	depth := -1.0
	if len(args) > 0 {
		depth = number(args[0])
	}
	return leaves(items(input), depth) * slotBytes
}

func leaves(list []any, depth float64) (n float64) {
	for _, item := range list {
		if inner, ok := item.([]any); ok && depth != 0 {
			n += leaves(inner, depth-1)
		} else {
			n++
		}
	}
	return n
}

// sumCost leaves objects out, since their sum is no larger than the fields that exist.
func sumCost(input any) (bytes float64) {
	for _, item := range items(input) {
		if _, isObject := item.(map[string]any); !isObject {
			bytes += size(item)
		}
	}
	return bytes
}

func joinCost(input any, args []any) float64 {
	return sumCost(input) + (count(input)-1)*size(args[0])
}

// timeCost takes each directive at the greatest width that it may ask for.
func timeCost(_ any, args []any) float64 {
	return size(args[0]) + float64(strings.Count(asString(args[0]), "%"))*1024
}

// mergeCost is for objects multiplied, which copies a shared part once for each way to it.
func mergeCost(l, r any, bytes float64) float64 {
	left, _ := l.(map[string]any)
	right, _ := r.(map[string]any)
	if left == nil || right == nil {
		return bytes
	}
	bytes += max(size(l)+size(r), objectBytes)
	for key, item := range right {
		if bytes > MaxBytes {
			break
		}
		bytes = mergeCost(left[key], item, bytes)
	}
	return bytes
}

// pathCost is for setting a path: jq fills a list up to an index, and makes the objects on the way.
func pathCost(value, path any) (bytes float64) {
	keys, _ := path.([]any)
	for _, key := range keys {
		list, _ := value.([]any)
		object, _ := value.(map[string]any)
		switch key := key.(type) {
		case string:
			bytes, value = bytes+objectBytes, object[key]
		case map[string]any: // a slice, by which a list can be put into itself
			bytes += 2 * size(list)
		default:
			i := number(key)
			if bytes, value = bytes+itemBytes, nil; i >= 0 {
				bytes += i * slotBytes
			} else {
				i += count(list)
			}
			if i >= 0 && i < count(list) {
				value = list[int(i)]
			}
		}
	}
	return bytes
}
