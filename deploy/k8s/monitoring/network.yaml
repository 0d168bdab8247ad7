apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cairn-from-prometheus
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [cairn-worker, cairn-serve]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring} # where Prometheus runs
      ports:
        - {port: http}
