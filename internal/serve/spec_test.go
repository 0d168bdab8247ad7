package serve

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
)

// spec is openapi.yaml with its objects closed, so that a field it does not list fails a test.
var spec = sync.OnceValue(func() *openapi3.T {
	doc := must(openapi3.NewLoader().LoadFromData(must(files.ReadFile("openapi.yaml"))))
	for _, path := range doc.Paths.Map() {
		for _, operation := range path.Operations() {
			if body := operation.RequestBody; body != nil {
				closeObjects(body.Value.Content.Get("application/json").Schema)
			}
			for _, response := range operation.Responses.Map() {
				for _, media := range response.Value.Content {
					closeObjects(media.Schema)
				}
			}
		}
	}
	return doc
})

func closeObjects(ref *openapi3.SchemaRef) {
	if ref == nil {
		return
	}
	closeObjects(ref.Value.Items)
	for _, property := range ref.Value.Properties {
		ref.Value.AdditionalProperties.Has = new(false)
		closeObjects(property)
	}
}

// specRouter also checks that the file is valid OpenAPI.
var specRouter = sync.OnceValue(func() routers.Router { return must(legacy.NewRouter(spec())) })

// holdToSpec fails unless the response is as documented, and so is a request that succeeded.
func holdToSpec(t *testing.T, request *http.Request, r response) {
	t.Helper()
	route, pathParams, err := specRouter().FindRoute(request)
	if err != nil {
		return // the page, or a route that does not exist; TestSpecListsEveryRoute covers the rest
	}
	options := &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}
	in := &openapi3filter.RequestValidationInput{Request: request, PathParams: pathParams, Route: route, Options: options}
	if r.status < 300 {
		if err := openapi3filter.ValidateRequest(t.Context(), in); err != nil {
			t.Errorf("%s %s succeeded, against openapi.yaml: %v", request.Method, request.URL, err)
		}
	}
	// Each line of a stream is held to the schema.
	for line := range strings.Lines(r.body) {
		out := &openapi3filter.ResponseValidationInput{RequestValidationInput: in, Status: r.status, Header: r.header}
		if err := openapi3filter.ValidateResponse(t.Context(), out.SetBodyBytes([]byte(line))); err != nil {
			t.Errorf("the answer to %s %s is against openapi.yaml: %v", request.Method, request.URL, err)
		}
	}
}

func init() {
	openapi3filter.RegisterBodyDecoder("application/x-ndjson", openapi3filter.JSONBodyDecoder)
}

func TestSpecListsEveryRoute(t *testing.T) {
	describe := func(pattern string, need role, query []string) string {
		return pattern + " " + need.String() + " ?" + strings.Join(slices.Sorted(slices.Values(query)), "&")
	}
	var served, documented []string
	for _, r := range new(Server).routes() {
		served = append(served, describe(r.pattern, r.need, strings.Fields(r.query)))
	}
	for path, item := range spec().Paths.Map() {
		for method, operation := range item.Operations() {
			var query []string
			for _, p := range operation.Parameters {
				if p.Value.In == "query" {
					query = append(query, p.Value.Name)
				}
			}
			need := map[any]role{"taker": takerRole, "producer": producerRole, "operator": operatorRole}[operation.Extensions["x-role"]]
			documented = append(documented, describe(method+" "+path, need, query))
		}
	}
	slices.Sort(served)
	slices.Sort(documented)
	if !slices.Equal(served, documented) {
		t.Errorf("served:\n%s\n\ndocumented:\n%s", strings.Join(served, "\n"), strings.Join(documented, "\n"))
	}
}
