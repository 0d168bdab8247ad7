package deploy_test

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/test/testenv"
)

// crdsVariable names a folder of custom resource definitions, such as KEDA's.
const crdsVariable = "CAIRN_TEST_CRDS"

// apiServer is a Kubernetes API server with no nodes and no controllers.
type apiServer struct {
	t   *testing.T
	dir string
}

func startAPIServer(t *testing.T) apiServer {
	testenv.Need(t, "kubectl", "kube-apiserver", "etcd")
	s := apiServer{t, t.TempDir()}
	etcd, peers, address := "http://"+loopback(t), "http://"+loopback(t), loopback(t)
	background(t, nil, "etcd", "--data-dir", filepath.Join(s.dir, "etcd"),
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers)

	certs, token := newCertificates(t), rand.Text()
	host, port, _ := net.SplitHostPort(address)
	background(t, nil, "kube-apiserver", "--etcd-servers", etcd,
		"--bind-address", host, "--advertise-address", host, "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--tls-cert-file", certs.cert, "--tls-private-key-file", certs.key, "--service-cluster-ip-range", "10.0.0.0/24",
		"--service-account-key-file", certs.key, "--service-account-signing-key-file", certs.key, "--service-account-issuer", "test",
		"--token-auth-file", write(t, s.dir, "tokens.csv", token+",test,test,system:masters\n"))
	write(t, s.dir, "kubeconfig", fmt.Sprintf(`
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: test, user: {token: %s}}]
`, address, certs.ca, token))
	testenv.Eventually(t, "the API server", func() bool {
		conn, err := net.Dial("tcp", address) // far cheaper than kubectl
		if err == nil && conn.Close() == nil {
			_, err = s.kubectl("", "get", "--raw", "/readyz")
		}
		return err == nil
	})
	return s
}

// kubectl names its own kubeconfig, so it never reaches a cluster of the developer's.
func (s apiServer) kubectl(stdin string, args ...string) (string, error) {
	own := []string{"--kubeconfig", filepath.Join(s.dir, "kubeconfig"), "--cache-dir", filepath.Join(s.dir, "cache")}
	cmd := exec.CommandContext(s.t.Context(), "kubectl", append(own, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	text, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("kubectl %s: %w\n%s", args[0], err, text)
	}
	return string(text), nil
}

func (s apiServer) must(args ...string) string {
	s.t.Helper()
	text, err := s.kubectl("", args...)
	check(s.t, err)
	return text
}

// dryRun fails on a warning too, which is how pod security objects to a Deployment.
func (s apiServer) dryRun(manifests string) error {
	_, err := s.kubectl(manifests, "apply", "--server-side", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")
	return err
}

func TestTheAPIServerAcceptsEveryKustomization(t *testing.T) {
	t.Parallel()
	s := startAPIServer(t)
	s.must("apply", "--server-side", "-f", "k8s/base/namespace.yaml") // a dry run would not make it
	if crds := os.Getenv(crdsVariable); crds != "" {
		s.must("create", "-f", crds)
		s.must("wait", "--for=condition=Established", "crd", "--all")
	}
	served := strings.Fields(s.must("api-versions"))

	kustomizations, err := filepath.Glob("k8s/*/kustomization.yaml")
	check(t, err)
	for _, file := range kustomizations {
		var manifests []string
		for _, o := range render(t, filepath.Dir(file)) {
			custom := o.APIVersion == "keda.sh/v1alpha1" || o.APIVersion == "monitoring.coreos.com/v1"
			if custom && !slices.Contains(served, o.APIVersion) {
				t.Logf("%s: left out the %s, whose definition is not in %s", file, o.Kind, crdsVariable)
				continue
			}
			text, err := yaml.Marshal(&o.source)
			check(t, err)
			manifests = append(manifests, string(text))
		}
		if err := s.dryRun(strings.Join(manifests, "---\n")); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
	if err := s.dryRun(output(t, "sh", secretsScript)); err != nil {
		t.Errorf("%s: %v", secretsScript, err)
	}

	// The check must be able to fail.
	base := output(t, "kubectl", "kustomize", "k8s/base")
	for _, c := range []struct{ old, new, complaint string }{
		{"runAsNonRoot: true", "runAsNonRoot: false", "restricted"},
		{"livenessProbe:", "livelinessProbe:", "livelinessProbe"},
	} {
		if err := s.dryRun(strings.ReplaceAll(base, c.old, c.new)); err == nil || !strings.Contains(err.Error(), c.complaint) {
			t.Errorf("with %q: %v", c.new, err)
		}
	}
}
