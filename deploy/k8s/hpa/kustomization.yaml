# Scales the workers on CPU, for clusters without KEDA.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cairn
labels:
  - pairs: {app.kubernetes.io/part-of: cairn}
resources:
  - hpa.yaml
