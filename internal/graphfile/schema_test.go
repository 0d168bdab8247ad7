package graphfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/graphfile/outbound"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
	"github.com/cairn/cairn/internal/jsonx/schema"
)

const schemaPath = "../../docs/graph.schema.json"

var editorSchema = sync.OnceValues(func() (*schema.Schema, error) {
	text, err := os.ReadFile(schemaPath)
	if err != nil {
		return nil, err
	}
	return schema.Compile(text)
})

func parse(t testing.TB, text string) *yaml.Node {
	t.Helper()
	root, err := yamldoc.Parse([]byte(text), false)
	if err != nil {
		t.Fatal(err)
	}
	return root
}

// editorsComplaint is what an editor would say of a file. Every file that a test
// loads goes through it, which shows that the schema refuses none that works.
func editorsComplaint(t testing.TB, root *yaml.Node) error {
	t.Helper()
	s, err := editorSchema()
	if err != nil {
		t.Fatal(err)
	}
	return s.Validate((&Compiler{file: &file{}}).JSON(root))
}

// The loader lists what it knows when it meets a word like none of them. So each
// word of a file that uses everything is spoilt in turn, and the lists compared.
func TestTheSchemaOffersWhatTheLoaderKnows(t *testing.T) {
	t.Parallel()
	const nonsense = "ZZZZZZZZZZ"
	everything := readFile(t, "testdata/everything.yaml")
	load(t, Options{}, everything)
	root := parse(t, everything)
	known := map[string]bool{}
	for _, word := range scalars(root) {
		original := *word
		word.Value, word.Tag = nonsense, yamldoc.String
		f := &file{common: newCommon(outbound.Network{}), options: env{}.options()}
		f.compile(root)
		if _, list, found := strings.Cut(fmt.Sprint(f.mistake), "use one of "); found {
			known[wordSet(strings.Split(list, ", "))] = true
			if editorsComplaint(t, root) == nil {
				t.Errorf("line %d: the schema allows nonsense in place of %q", word.Line, original.Value)
			}
		}
		*word = original
	}

	var document map[string]any
	if err := json.Unmarshal([]byte(readFile(t, schemaPath)), &document); err != nil {
		t.Fatal(err)
	}
	// These kinds are compiled, and tested, by the package that adds them.
	maps.DeleteFunc(document["definitions"].(map[string]any), func(name string, _ any) bool {
		return strings.HasPrefix(name, "model") || strings.HasPrefix(name, "agent")
	})
	offered := map[string]bool{}
	collectOffers(document, offered)
	for set := range known {
		if !offered[set] {
			t.Errorf("only the loader has [%s]", set)
		}
	}
	for set := range offered {
		if !known[set] {
			t.Errorf("only the schema has [%s]", set)
		}
	}
}

func scalars(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.ScalarNode {
		return []*yaml.Node{n}
	}
	var all []*yaml.Node
	for _, child := range n.Content {
		all = append(all, scalars(child)...)
	}
	return all
}

func wordSet(words []string) string { return strings.Join(slices.Sorted(slices.Values(words)), " ") }

// collectOffers finds the keys of each closed object, and the words of each enum.
func collectOffers(part any, offered map[string]bool) {
	switch part := part.(type) {
	case []any:
		for _, inner := range part {
			collectOffers(inner, offered)
		}
	case map[string]any:
		if part["additionalProperties"] == false {
			offered[wordSet(slices.Collect(maps.Keys(part["properties"].(map[string]any))))] = true
		}
		if words, ok := part["enum"]; ok {
			offered[wordSet(strings.Fields(strings.Trim(fmt.Sprint(words), "[]")))] = true
		}
		for _, inner := range part {
			collectOffers(inner, offered)
		}
	}
}
