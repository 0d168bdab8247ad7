package deploy_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

const secretsScript = "k8s/quick-start/secrets.sh"

// cluster does a kubelet's part for the quick start: it runs each container as a
// process, with the command, variables, files and probes that its manifest gives.
// Only addresses and mount paths are swapped.
type cluster struct {
	t       *testing.T
	objects objects
	secrets objects
	// swaps are pairs of a text in the manifests and what stands for it here.
	swaps []string
}

func startCluster(t *testing.T, rendered objects) *cluster {
	testenv.Need(t, "redis-server", "sh")
	c := &cluster{t: t, objects: rendered, secrets: parse(t, output(t, "sh", secretsScript))}
	c.startRedis()
	c.startNATS()
	c.prepare("Job", "cairn-setup").command.Must(t)
	return c
}

func (c *cluster) startRedis() {
	p, address := c.prepare("StatefulSet", "cairn-redis"), loopback(c.t)
	host, port, _ := net.SplitHostPort(address)
	script := &p.command.Args[len(p.command.Args)-1]
	*script = fmt.Sprintf("%s --bind %s --port %s", strings.TrimSpace(*script), host, port)
	background(c.t, p.command.Env, p.command.Program, p.command.Args...)
	testenv.Eventually(c.t, "Redis", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	c.swaps = append(c.swaps, "cairn-redis.cairn:6379", address)
}

// startNATS runs the server in this process, from the pod's own file.
func (c *cluster) startNATS() {
	p := c.prepare("StatefulSet", "cairn-nats")
	n := startNATS(c.t, p.command.Args[len(p.command.Args)-1], p.command.Env)
	c.swaps = append(c.swaps, "cairn-nats.cairn:4222", n.Addr())
}

// environment guards the process's variables, from which NATS's parser reads passwords.
var environment sync.Mutex

func startNATS(t *testing.T, file string, env []string) *testenv.NATS {
	return testenv.StartNATS(t, func(o *server.Options) {
		environment.Lock()
		defer environment.Unlock()
		for _, variable := range env {
			if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "NATS_") {
				check(t, os.Setenv(name, value))
			}
		}
		local := o.Clone()
		o.StoreDir = "" // the parser refuses a second one
		check(t, o.ProcessConfigFile(file))
		o.Host, o.Port, o.HTTPPort, o.StoreDir = local.Host, local.Port, 0, local.StoreDir
	})
}

func (c *cluster) producer() *jobs.Client {
	secret := c.secrets.find(c.t, "Secret", "cairn-producer").StringData
	conn, err := nats.Connect(strings.NewReplacer(c.swaps...).Replace(secret["NATS_URL"]),
		nats.CustomInboxPrefix(secret["CAIRN_NATS_INBOX"]), nats.Timeout(testenv.Patience))
	check(c.t, err)
	c.t.Cleanup(conn.Close)
	client, err := jobs.NewClient(conn, "")
	check(c.t, err)
	return client
}

type pod struct {
	*testenv.Process
	container
	command testenv.Command
	// addresses stand for the container's ports, by name.
	addresses map[string]string
}

var reference = regexp.MustCompile(`\$\(\w+\)`)

func (c *cluster) prepare(kind, name string) *pod {
	workload := c.objects.find(c.t, kind, name)
	spec := workload.Spec.Template.Spec
	p := &pod{container: spec.Containers[0], addresses: map[string]string{}}
	swaps := slices.Concat(c.swaps, c.mount(spec))
	for _, port := range p.Ports {
		p.addresses[port.Name] = loopback(c.t)
		swaps = append(swaps, fmt.Sprint("=:", port.Number), "="+p.addresses[port.Name])
	}
	swap := strings.NewReplacer(swaps...).Replace

	env := map[string]string{}
	for _, from := range p.EnvFrom {
		for name, value := range c.secrets.find(c.t, "Secret", from.SecretRef.Name).StringData {
			env[name] = swap(value)
		}
	}
	for _, v := range p.Env {
		if env[v.Name] = v.Value; v.ValueFrom.FieldRef.FieldPath == "metadata.namespace" {
			env[v.Name] = workload.Metadata.Namespace
		}
	}
	for name, value := range env {
		p.command.Env = append(p.command.Env, name+"="+value)
	}
	p.command.Program = p.Command[0]
	for _, arg := range slices.Concat(p.Command[1:], p.Args) {
		expanded := reference.ReplaceAllStringFunc(arg, func(ref string) string { return env[strings.Trim(ref, "$()")] })
		p.command.Args = append(p.command.Args, swap(expanded))
	}
	return p
}

// mount makes a folder for each volume, and returns the swaps for their paths.
func (c *cluster) mount(spec podSpec) (swaps []string) {
	dirs := map[string]string{}
	for _, mount := range spec.Containers[0].Mounts {
		dirs[mount.Name] = c.t.TempDir()
		swaps = append(swaps, mount.Path, dirs[mount.Name])
	}
	swap := strings.NewReplacer(swaps...).Replace
	for _, volume := range spec.Volumes {
		if volume.ConfigMap.Name == "" {
			continue
		}
		// A kubelet keeps the files in a hidden folder and links to them, which must not load each twice.
		const hidden = "..2026_01_01_00_00_00.1"
		dir := dirs[volume.Name]
		check(c.t, os.Mkdir(filepath.Join(dir, hidden), 0o700))
		check(c.t, os.Symlink(hidden, filepath.Join(dir, "..data")))
		for name, text := range c.objects.find(c.t, "ConfigMap", volume.ConfigMap.Name).Data {
			write(c.t, filepath.Join(dir, hidden), name, swap(text))
			check(c.t, os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)))
		}
	}
	return swaps
}

// start starts a Deployment's pod, and returns once it is ready.
func (c *cluster) start(deployment string) *pod {
	c.t.Helper()
	p := c.prepare("Deployment", deployment)
	p.Process = p.command.Start(c.t)
	testenv.Eventually(c.t, deployment+" to be ready", func() bool { return p.Ended() || p.passes(p.Readiness) })
	if !p.passes(p.Liveness) {
		c.t.Fatalf("%s is not live", deployment)
	}
	return p
}

func (p *pod) passes(probe probe) bool {
	_, err := get("http://"+p.addresses[probe.Get.Port]+probe.Get.Path, nil)
	return err == nil
}

func (p *pod) url(path string) string { return "http://" + p.addresses["http"] + path }

func (p *pod) metrics(t *testing.T) testenv.Samples {
	t.Helper()
	text, err := get(p.url("/metrics"), nil)
	check(t, err)
	return testenv.ParseSamples(t, text)
}

// get returns the body of a 200.
func get(url string, header http.Header) (string, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	request.Header, request.Host = header, header.Get("Host")
	response, err := (&http.Client{Timeout: testenv.Patience}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
