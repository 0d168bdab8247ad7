# Workers and `cairn serve`. It needs NATS, Redis and two Secrets: see docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cairn
labels:
  - pairs: {app.kubernetes.io/part-of: cairn}
    includeTemplates: true
resources:
  - namespace.yaml
  - setup.yaml
  - worker.yaml
  - serve.yaml
  - network.yaml
configMapGenerator:
  # The name gets a hash of the files, so a change to one rolls the workers.
  - name: cairn-graphs
    files:
      - graphs/hello.yaml
