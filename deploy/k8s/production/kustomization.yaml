# For NATS and Redis that exist already. Copy this folder, name your image and your
# graph files, and create the Secrets cairn-worker and cairn-serve: see docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cairn
resources:
  - ../base
  - ../hpa # or ../keda, which follows demand and scales to zero; never both
  # - ../monitoring
images:
  - {name: cairn, newName: registry.example.com/cairn, newTag: v1.0.0}
# configMapGenerator:
#   - name: cairn-graphs
#     behavior: replace
#     files: [graphs/order.yaml]
patches:
  # A private authority, client certificates and NATS credentials, where you use them. Each
  # key of the Secret is a file, for variables such as CAIRN_NATS_CA=/etc/cairn/files/ca.pem.
  - path: worker-files.yaml
  - path: operator-files.yaml
