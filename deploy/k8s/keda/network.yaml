apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cairn-serve-from-keda
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: cairn-serve}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: keda} # where KEDA runs
      ports:
        - {port: http}
