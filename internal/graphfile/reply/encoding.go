package reply

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

// zstdWindow is the most that RFC 9659 lets a server ask for.
const zstdWindow = 8 << 20

var errUnknownCoding = errors.New("those known are gzip, deflate, br and zstd")

var decompressors = map[string]func(io.Reader) (io.Reader, error){
	"identity": func(r io.Reader) (io.Reader, error) { return r, nil },
	"gzip":     gunzip,
	"x-gzip":   gunzip,
	"deflate":  func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) },
	"br":       func(r io.Reader) (io.Reader, error) { return brotli.NewReader(r), nil }, //nolint:unparam // as the others
	"zstd": func(r io.Reader) (io.Reader, error) { // with no goroutines, it needs no Close
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindow))
	},
}

func gunzip(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }

// Decompress undoes the Content-Encoding, and removes that header. With an error, it returns the reply as it was.
func (r Reply) Decompress(limit int, room Room) (Reply, error) {
	const mostCodings = 4
	codings := strings.FieldsFunc(strings.ToLower(strings.Join(r.Header.Values("Content-Encoding"), ",")), func(c rune) bool { return c == ',' || c == ' ' })
	if len(codings) == 0 || len(r.Body) == 0 {
		return r, nil
	}
	body := r.Body
	for i, coding := range slices.Backward(codings) {
		open := decompressors[coding]
		if open == nil || i >= mostCodings {
			return r, misfit(fmt.Sprintf("has the unknown encoding %.40q", coding), errUnknownCoding, asBytes)
		}
		plain, err := open(bytes.NewReader(body))
		if err == nil {
			body, err = ReadAll(plain, -1, limit, room)
		}
		if err != nil {
			return r, misfit(fmt.Sprintf("is not in the encoding %s, which it declares", coding), err, "not even response: bytes can read it")
		}
		if len(body) > limit {
			return r, TooLarge(fmt.Sprint("over ", limit), limit)
		}
	}
	r.Body, r.Header = body, r.Header.Clone()
	r.Header.Del("Content-Encoding")
	r.Header.Del("Content-Length")
	return r, nil
}
