# The base with one NATS and one Redis of its own. Run secrets.sh once: see docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cairn
labels:
  - pairs: {app.kubernetes.io/part-of: cairn}
    includeTemplates: true
resources:
  - ../base
  - nats.yaml
  - redis.yaml
configMapGenerator:
  - name: cairn-nats
    files: [nats.conf, nats-users.conf]
  - name: cairn-redis
    files: [redis.conf, redis-users.conf]
