package agent

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/base/httpurl"
)

// fileTypes are those that every API takes.
var fileTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp", llm.PDF}

func readFiles(list json.RawMessage) (files []llm.File, _ error) {
	texts, err := items(list, "files")
	for i, text := range texts {
		f, err := readFile(gjson.Parse(text))
		if err != nil {
			return nil, fmt.Errorf("files[%d]: %w", i, err)
		}
		files = append(files, f)
	}
	return files, err
}

func readFile(spec gjson.Result) (f llm.File, err error) {
	f = llm.File{Type: spec.Get("type").Str, URL: strings.TrimSpace(spec.Get("url").Str), Name: spec.Get("name").Str}
	data := spec.Get("data").Str
	if (data == "") == (f.URL == "") {
		return f, errors.New("a file has either type and data, in base64, or url")
	}
	// A browser gives a file in this form.
	if kind, encoded, ok := strings.Cut(data+f.URL, ";base64,"); ok && strings.HasPrefix(kind, "data:") {
		f.Type, f.URL, data = strings.TrimPrefix(kind, "data:"), "", encoded
	}
	if f.URL != "" {
		u, err := httpurl.Parse(f.URL)
		if err != nil {
			return f, errors.New("its url must start with http:// or https://, since the provider fetches it")
		}
		if f.Type == "" && !strings.HasSuffix(strings.ToLower(u.Path), ".pdf") {
			return f, nil
		} else if f.Type == "" {
			f.Type = llm.PDF
		}
	} else if f.Data, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(data, "=\r\n")); err != nil || len(f.Data) == 0 {
		return f, errors.New("its data is not base64")
	}
	stated := f.Type
	if f.Type, _, _ = mime.ParseMediaType(stated); !slices.Contains(fileTypes, f.Type) {
		return f, fmt.Errorf("its type is %.40q, not one of %s", stated, strings.Join(fileTypes, ", "))
	}
	return f, nil
}
