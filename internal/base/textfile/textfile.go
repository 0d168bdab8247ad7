// Package textfile turns a file's bytes into UTF-8 text.
package textfile

import (
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode drops a byte-order mark, and converts UTF-16 that has one, as
// PowerShell writes it. Other bytes pass as they are, so that the parser that
// follows reports bad UTF-8 with its place.
func Decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(decoder(), data)
	return text, err
}

// Reader is Decode for a file that is not to be held whole.
func Reader(file io.Reader) io.Reader { return transform.NewReader(file, decoder()) }

func decoder() transform.Transformer { return unicode.BOMOverride(encoding.Nop.NewDecoder()) }
