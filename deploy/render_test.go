// Package deploy_test checks the manifests and the documented permissions against real programs.
package deploy_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/test/testenv"
)

// object is the parts of a Kubernetes object that the tests read.
type object struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string
	Metadata   struct{ Name, Namespace string }
	Data       map[string]string
	StringData map[string]string `yaml:"stringData"`
	Spec       struct {
		Template struct{ Spec podSpec }
		Triggers []struct{ Metadata map[string]string } // of a ScaledObject
		Groups   yaml.Node                              // of a PrometheusRule
	}
	source yaml.Node
}

type podSpec struct {
	GraceSeconds int `yaml:"terminationGracePeriodSeconds"`
	Containers   []container
	Volumes      []struct {
		Name      string
		ConfigMap struct{ Name string } `yaml:"configMap"`
	}
}

type container struct {
	Command, Args []string
	EnvFrom       []struct {
		SecretRef struct{ Name string } `yaml:"secretRef"`
	} `yaml:"envFrom"`
	Env []struct {
		Name, Value string
		ValueFrom   struct {
			FieldRef struct {
				FieldPath string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Resources struct{ Limits map[string]string }
}

type probe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

type objects []object

func (all objects) find(t *testing.T, kind, name string) object {
	t.Helper()
	for _, o := range all {
		if o.Kind == kind && o.Metadata.Name == name {
			return o
		}
	}
	t.Fatalf("there is no %s %s", kind, name)
	return object{}
}

func parse(t *testing.T, text string) objects {
	t.Helper()
	var all objects
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var o object
		err := decoder.Decode(&o.source)
		if errors.Is(err, io.EOF) {
			return all
		}
		check(t, err)
		check(t, o.source.Decode(&o))
		all = append(all, o)
	}
}

func render(t *testing.T, dir string) objects {
	t.Helper()
	testenv.Need(t, "kubectl")
	return parse(t, output(t, "kubectl", "kustomize", dir))
}

// quickStartWith renders a user's overlay of the quick start, with graph files of its own and some more parts.
func quickStartWith(t *testing.T, graphs map[string]string, parts ...string) objects {
	t.Helper()
	dir := t.TempDir()
	check(t, os.CopyFS(filepath.Join(dir, "k8s"), os.DirFS("k8s")))
	var files []string
	for name, text := range graphs {
		files = append(files, filepath.Base(write(t, dir, name+".yaml", text)))
	}
	write(t, dir, "kustomization.yaml", fmt.Sprintf(`
namespace: cairn
resources: [k8s/%s]
configMapGenerator:
  - {name: cairn-graphs, behavior: replace, files: [%s]}
`, strings.Join(append(parts, "quick-start"), ", k8s/"), strings.Join(files, ", ")))
	return render(t, dir)
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, &stderr)
	}
	return string(stdout)
}

// background runs a program until the test ends, and logs its last words if the test fails.
func background(t *testing.T, env []string, program string, args ...string) {
	t.Helper()
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), &log, &log
	testenv.EndWithParent(cmd)
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // the context has killed it
		if t.Failed() {
			t.Logf("%s:\n%s", program, log.Bytes()[max(log.Len()-2000, 0):])
		}
	})
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func loopback(t *testing.T) string { return fmt.Sprint("127.0.0.1:", testenv.FreePort(t)) }
