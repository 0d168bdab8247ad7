package worker

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"sync"
)

// program is a digest of this process's executable; see engine.Options. If that cannot
// be read, the process counts as a build of its own, which errs towards doubt.
var program = sync.OnceValue(func() string {
	path, _ := os.Executable() // Open reports an empty one
	file, err := os.Open(path)
	if err != nil {
		return rand.Text()
	}
	defer file.Close() //nolint:errcheck // only read
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil {
		return rand.Text()
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
})
