//go:build !unix

package topology

import "os"

// Only Unix can freeze a process. Sending these fails.
var freezeSignal, thawSignal os.Signal
