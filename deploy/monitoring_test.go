package deploy_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/agent/llm/llmtest"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

const (
	alertsFile    = "k8s/monitoring/alerts.yaml"
	dashboardFile = "k8s/monitoring/dashboard.json"
	metricsPage   = "../docs/monitoring.md"
)

// troubledGraphs between them give every metric a sample.
func troubledGraphs(down, provider string) map[string]string {
	return map[string]string{
		"fine":    `{name: fine, start: a, nodes: {a: {set: {done: true}}}}`,
		"failing": `{name: failing, start: a, retry: {attempts: 2, backoff: 1ms}, nodes: {a: {http: {url: "` + down + `"}}}}`,
		"unsure":  `{name: unsure, start: a, nodes: {a: {http: {method: POST, url: "` + down + `"}, effect: at_most_once}}}`,
		"talking": `{name: talking, start: a, nodes: {a: {model: {api: anthropic, model: m, url: "` + provider + `", prompt: hi}}}}`,
		"untaken": `{name: untaken, start: a, nodes: {a: {task: scan, effect: keyed}}}`,
		"ticking": `{name: ticking, start: a, order: all, schedules: {tick: {every: 1s}}, nodes: {a: {fail: broken}}}`,
		"guarded": `{name: guarded, start: a, dependencies: {bank: {breaker: {failures: 1, cooldown: 1h}}},
		             nodes: {a: {http: {url: "` + down + `"}, uses: bank}}}`,
	}
}

func TestAlertsAndDashboardWorkOnRealMetrics(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "prometheus")
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	t.Cleanup(down.Close)
	provider := llmtest.Start(llmtest.Steps(llmtest.Reply{Text: "hello"}))
	t.Cleanup(provider.Close)
	c := startCluster(t, quickStartWith(t, troubledGraphs(down.URL, provider.URL), "monitoring"))
	serve, worker, client := c.start("cairn-serve"), c.start("cairn-worker"), c.producer()
	prometheus := startPrometheus(t, c.objects.find(t, "PrometheusRule", "cairn"), serve, worker)
	for graph, queue := range map[string]string{
		"fine": "default", "failing": "default", "unsure": "default", "guarded": "default", "untaken": "default", "talking": "default",
		"undeployed": "default", "stranded": "unserved",
	} {
		_, err := client.Enqueue(t.Context(), graph, struct{}{}, jobs.Queue(queue))
		check(t, err)
	}

	// The other alerts take many minutes to arise.
	want := []string{"CairnBlockedLines", "CairnDeadLetters", "CairnEffectsInDoubt", "CairnMissingGraph", "CairnNoWorkers", "CairnOpenBreaker", "CairnScheduleFailing"}
	testenv.Eventually(t, fmt.Sprint("just these alerts: ", want), func() bool {
		alerts, _ := prometheus.query("ALERTS", "alertname") // it may not be up yet
		return slices.Equal(alerts, want)
	})
	for _, query := range dashboardQueries(t) {
		testenv.Eventually(t, "data for "+query, func() bool {
			series, err := prometheus.query(query, "")
			check(t, err)
			return len(series) > 0
		})
	}

	exposed, err := prometheus.query(`{__name__=~"cairn_.+"}`, "__name__")
	check(t, err)
	names := regexp.MustCompile(`cairn_[a-z_]+`)
	for _, file := range []string{alertsFile, dashboardFile, metricsPage} {
		for _, name := range names.FindAllString(read(t, file), -1) {
			if !slices.Contains(exposed, name) && !slices.Contains(exposed, name+"_bucket") {
				t.Errorf("%s names %s, which nothing exposes", file, name)
			}
		}
	}
	for _, name := range exposed {
		if family := regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, ""); !strings.Contains(read(t, metricsPage), "`"+family+"`") {
			t.Errorf("%s does not describe %s", metricsPage, family)
		}
	}
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	check(t, json.Unmarshal([]byte(read(t, dashboardFile)), &dashboard))
	variables := strings.NewReplacer("$namespace", "cairn", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

// prometheus is a server's URL.
type prometheus string

func startPrometheus(t *testing.T, rules object, serve, worker *pod) prometheus {
	dir, address := t.TempDir(), loopback(t)
	groups, err := yaml.Marshal(map[string]*yaml.Node{"groups": &rules.Spec.Groups})
	check(t, err)
	config := write(t, dir, "prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 2s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - job_name: cairn
    static_configs: [{targets: [%q, %q], labels: {namespace: cairn}}]
`, write(t, dir, "rules.yaml", string(groups)), serve.addresses["http"], worker.addresses["http"]))
	background(t, nil, "prometheus", "--config.file", config, "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", address)
	return prometheus("http://" + address)
}

// query returns the values that a label has in the result, sorted.
func (p prometheus) query(query, label string) ([]string, error) {
	body, err := get(string(p)+"/api/v1/query?query="+url.QueryEscape(query), nil)
	if err != nil {
		return nil, err
	}
	var reply struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	err = json.Unmarshal([]byte(body), &reply)
	var values []string
	for _, series := range reply.Data.Result {
		values = append(values, series.Metric[label])
	}
	slices.Sort(values)
	return slices.Compact(values), err
}
