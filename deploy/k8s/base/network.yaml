# Nothing reaches Cairn's pods unless a policy says so. Outgoing traffic is open,
# since only you know what your graphs call.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cairn-closed
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: cairn}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cairn-serve-from-clients
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: cairn-serve}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {cairn-client: "true"}
      ports:
        - {port: http}
