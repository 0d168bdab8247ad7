package graphfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestAStampSeesASaveThatKeepsSizeAndTime(t *testing.T) {
	t.Parallel()
	name, at := filepath.Join(t.TempDir(), "g.yaml"), time.Now().Add(-time.Hour)
	save := func(text string) Stamp {
		if err := errors.Join(os.WriteFile(name, []byte(text), 0o600), os.Chtimes(name, at, at)); err != nil {
			t.Fatal(err)
		}
		return StampOf([]string{name})
	}
	if first := save("name: a"); !first.Equal(save("name: a")) {
		t.Error("the same file has another stamp")
	} else if first.Equal(save("name: b")) {
		t.Error("another text has the same stamp")
	}
}
