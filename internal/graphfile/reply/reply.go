// Package reply reads what came back from an http or nats call: what its status means,
// and its body by the declared encoding, charset and type. It does no I/O.
package reply

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/cairn/cairn/failure"
)

// Reply is an HTTP response, or a NATS message in the same terms.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
	// URL is the one that answered, after any redirects. It is nil for NATS.
	URL *url.URL
}

// Succeeded reports whether a status is 2xx.
func Succeeded(status int) bool { return status >= 200 && status < 300 }

// TooLarge is the error for a reply over the limit. The call itself went through.
func TooLarge(size string, limit int) error {
	message := fmt.Sprintf("the reply is %s bytes; the limit is %d", size, limit)
	return &failure.Error{Class: failure.Invalid, Message: message, Outcome: failure.MayHaveHappened}
}

// Headers returns the headers by their names in lower case, with repeated ones joined as HTTP defines.
func (r Reply) Headers() map[string]string {
	all := make(map[string]string, len(r.Header))
	for name, values := range r.Header {
		all[strings.ToLower(name)] = headerText(strings.Join(values, ", "))
	}
	return all
}

// Location returns that header as an absolute URL, or "".
func (r Reply) Location() string {
	if location := r.Header.Get("Location"); location != "" {
		return r.resolve(location)
	}
	return ""
}

// The grammar of RFC 8288. A target or a quoted value may hold commas and semicolons.
var (
	link      = regexp.MustCompile(`<([^>]*)>((?:"(?:[^"\\]|\\.)*"|[^,"])*)`)
	parameter = regexp.MustCompile(`;\s*([^\s=;]+)\s*=\s*("(?:[^"\\]|\\.)*"|[^\s;]*)`)
)

// Links returns the first absolute URL for each relation of the Link header, such as "next".
func (r Reply) Links() map[string]string {
	links := map[string]string{}
	for _, l := range link.FindAllStringSubmatch(strings.Join(r.Header.Values("Link"), ","), -1) {
		parameters := map[string]string{}
		for _, p := range slices.Backward(parameter.FindAllStringSubmatch(l[2], -1)) { // the first of a name counts
			parameters[strings.ToLower(p[1])] = strings.Trim(p[2], `"`)
		}
		for _, relation := range strings.Fields(strings.ToLower(parameters["rel"])) {
			if _, known := links[relation]; !known && parameters["anchor"] == "" { // an anchor makes it another page's link
				links[relation] = r.resolve(l[1])
			}
		}
	}
	return links
}

// resolve leaves a reference that is no URL as it is, for the node that follows it to refuse.
func (r Reply) resolve(reference string) string {
	target, err := url.Parse(reference)
	if err != nil || r.URL == nil || target.IsAbs() {
		return headerText(reference)
	}
	base := *r.URL
	base.User = nil
	return headerText(base.ResolveReference(target).String())
}
