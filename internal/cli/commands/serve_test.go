package commands_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/cairn/cairn/internal/test/testenv"
)

// startServing runs a program and returns the address that it logs.
func startServing(t *testing.T, command testenv.Command) (*testenv.Process, string) {
	t.Helper()
	process := command.Start(t)
	var line struct{ URL string }
	if err := json.Unmarshal([]byte(process.Await("serving the page")), &line); err != nil {
		t.Fatal(err)
	}
	return process, line.URL
}

func get(t *testing.T, url, token string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

func TestServeIsLiveBeforeItsServersAndStopsCleanly(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	env.NATS.Stop()
	command := env.Command("cairn", "serve", "--listen", "127.0.0.1:0").With("CAIRN_OPERATOR_TOKEN=hush-o", "CAIRN_PRODUCER_TOKEN=hush-p")
	process, url := startServing(t, command)
	status := func(path, token string) int {
		status, _ := get(t, url+path, token)
		return status
	}
	if live, ready := status("/healthz", ""), status("/readyz", ""); live != http.StatusOK || ready != http.StatusServiceUnavailable {
		t.Errorf("without NATS, /healthz is %d and /readyz is %d", live, ready)
	}
	env.NATS.Start()
	testenv.Eventually(t, "readiness", func() bool { return status("/readyz", "") == http.StatusOK })
	for token, want := range map[string]int{"": http.StatusUnauthorized, "hush-p": http.StatusForbidden, "hush-o": http.StatusOK} {
		if got := status("/api/v1/queues", token); got != want {
			t.Errorf("with the token %q: %d, want %d", token, got, want)
		}
	}
	if result := process.Stop(syscall.SIGTERM); result.Status != 0 || strings.Contains(result.Stderr, "hush") {
		t.Errorf("it exited %d, and logged:\n%s", result.Status, result.Stderr)
	}
}

func TestBadServeSettingsAreWrongUsage(t *testing.T) {
	t.Parallel()
	command := testenv.New(t).Command("cairn", "serve", "--listen", "127.0.0.1:0", "--producer-token", "x", "--operator-token", "x")
	if result := command.Run(t); result.Status != 2 || !strings.Contains(result.Stderr, "are the same") {
		t.Errorf("%+v", result)
	}
}

func TestTheDevWorkerServesThePage(t *testing.T) {
	t.Parallel()
	port := fmt.Sprint(testenv.FreePort(t))
	command := testenv.Command{Program: "worker", Args: []string{"--dev", "--dev-nats-port", "0", "--dev-redis-port", "0", "--dev-page-port", port}}
	process, url := startServing(t, command)
	for path, want := range map[string]string{"/": "<title>Cairn</title>", "/api/v1/dead-letters/groups": `"items":[]`} {
		testenv.Eventually(t, path+" to hold "+want, func() bool {
			_, body := get(t, url+path, "")
			return strings.Contains(body, want)
		})
	}
	if second := command.Run(t); second.Status != 1 || !strings.Contains(second.Stderr, port) {
		t.Errorf("on a port that is taken: %+v", second)
	}
	if result := process.Stop(syscall.SIGINT); result.Status != 0 {
		t.Errorf("it exited %d", result.Status)
	}
}
