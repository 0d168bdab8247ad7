# Scales the workers on demand, down to none. It needs KEDA.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cairn
labels:
  - pairs: {app.kubernetes.io/part-of: cairn}
resources:
  - scaledobject.yaml
  - network.yaml
