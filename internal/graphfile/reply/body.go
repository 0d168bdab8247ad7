package reply

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
)

// Form is what a body is read as. The zero Form goes by the declared type.
type Form string

// The forms.
const (
	JSON  Form = "json"
	Text  Form = "text"
	Bytes Form = "bytes"
)

const (
	asBytes = "response: bytes gives its bytes, in base64"
	asText  = "response: text gives it as text"
)

var (
	jsonType = regexp.MustCompile(`[/+]json$|/x-json$|/x-amz-json`)
	textType = regexp.MustCompile(`^text/|[/+-](xml|yaml|ndjson|jsonl|json-seq|javascript|csv|toml|graphql|sql|urlencoded)$`)
)

// misfit is the error for a body that cannot be read.
func misfit(problem string, cause error, remedy string) error {
	return &failure.Error{Class: failure.Invalid, Message: fmt.Sprintf("the reply %s; %s", problem, remedy), Err: cause}
}

// Read returns the body, and the form that it is in: compact JSON, UTF-8 text, or the bytes themselves.
func (r Reply) Read(want Form, limit int) ([]byte, Form, error) {
	r, err := r.Decompress(limit, nil)
	switch {
	case want == Bytes && (err == nil || errors.Is(err, errUnknownCoding)): // some servers declare what is no encoding, such as UTF-8
		return r.Body, Bytes, nil
	case err != nil:
		return nil, "", err
	case len(r.Body) == 0 && want != Text:
		return []byte("null"), JSON, nil
	}
	media, charset := ParseType(r.Header.Get("Content-Type"))
	form := want
	switch {
	case want != "", media == "":
	case jsonType.MatchString(media):
		form = JSON
	case textType.MatchString(media), charset != "":
		form = Text
	default:
		return nil, "", misfit(fmt.Sprintf("has the type %.80q, which is neither JSON nor text", media), nil, asBytes)
	}
	text, err := r.text()
	if err != nil || form == Text {
		return text, Text, err
	}
	value, err := jsonx.Compact(text)
	// With no type, as is usual on NATS, only what cannot be meant as JSON is text.
	if start := bytes.TrimSpace(text); err != nil && form == "" && !bytes.HasPrefix(start, []byte("{")) && !bytes.HasPrefix(start, []byte("[")) {
		return text, Text, nil
	} else if err != nil {
		return nil, "", misfit(fmt.Sprintf("is not valid JSON (its type is %.80q)", cmp.Or(media, "none")), locate(text), asText)
	}
	return value, JSON, nil
}

// IsMisfit tells an error of Read that is about the body's form from one about its size.
func IsMisfit(err error) bool { return failure.Classify(err).Outcome == failure.DidNotHappen }

// locate says where JSON goes wrong, and quotes one character at most.
func locate(text []byte) error {
	err := json.Unmarshal(text, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("at byte %d: %w", syntax.Offset, err)
	}
	return err
}

// ParseType takes a Content-Type apart. Both results are in lower case.
func ParseType(header string) (media, charset string) {
	media, _, _ = strings.Cut(header, ";")
	_, parameters, _ := mime.ParseMediaType(header) // if they are malformed, no charset is declared
	return strings.ToLower(strings.TrimSpace(media)), strings.ToLower(parameters["charset"])
}

// Encode puts a request's text in a charset. It goes by IANA's names, where a reply is read by the web's, which take in more.
func Encode(text []byte, name string) ([]byte, error) {
	if name == "" || name == "utf-8" || name == "utf8" {
		return text, nil
	}
	charset, err := ianaindex.IANA.Encoding(name)
	if charset == nil {
		return nil, cmp.Or(err, errors.ErrUnsupported)
	}
	return charset.NewEncoder().Bytes(text)
}

// webCharset returns nil for UTF-8, and for ASCII, which the web reads as Windows-1252.
func webCharset(name string) (encoding.Encoding, error) {
	if slices.Contains([]string{"", "utf-8", "utf8", "us-ascii", "ascii"}, name) {
		return nil, nil
	}
	return htmlindex.Get(name)
}

// text returns the body in UTF-8, without a byte-order mark.
func (r Reply) text() ([]byte, error) {
	_, name := ParseType(r.Header.Get("Content-Type"))
	charset, err := webCharset(name)
	if err != nil {
		return nil, misfit(fmt.Sprintf("has the charset %.40q, which is unknown", name), nil, asBytes)
	}
	if name == "utf-16" && len(r.Body) > 0 && !bytes.HasPrefix(r.Body, []byte("\xff\xfe")) && !bytes.HasPrefix(r.Body, []byte("\xfe\xff")) {
		return nil, misfit("is in UTF-16 with no byte-order mark, so it could be read either way", nil, asBytes)
	}
	text, whole := bytes.TrimPrefix(r.Body, []byte("\ufeff")), true
	if charset != nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(charset.NewDecoder()), r.Body)
		// Decoders put U+FFFD for what they cannot read. One that was really there encodes to the same bytes.
		if bytes.Contains(text, []byte("\ufffd")) {
			again, err := charset.NewEncoder().Bytes(text)
			whole = err == nil && bytes.HasSuffix(r.Body, again)
		}
	}
	if err != nil || !whole || !utf8.Valid(text) {
		return nil, misfit(fmt.Sprintf("is not text in the charset %.40q", cmp.Or(name, "utf-8")), err, asBytes)
	}
	return text, nil
}

// headerText reads a header's value. Those that are not UTF-8 are in HTTP's first charset, in which every byte has a meaning.
func headerText(value string) string {
	if !utf8.ValidString(value) {
		value, _ = charmap.ISO8859_1.NewDecoder().String(value) // never fails
	}
	return value
}
