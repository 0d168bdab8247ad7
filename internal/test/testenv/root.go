package testenv

import (
	"fmt"
	"os"
	"path/filepath"
)

// startedIn is the folder of the package under test. It is read before any test can change folder.
var startedIn, errStartedIn = os.Getwd()

// Root is the module's folder. It is found from the working folder, since -trimpath takes it out of the binary.
func Root() string {
	if errStartedIn != nil {
		panic(errStartedIn)
	}
	for dir := startedIn; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			panic(fmt.Sprintf("no go.mod in or above %s; run the tests inside the module", startedIn))
		}
	}
}
