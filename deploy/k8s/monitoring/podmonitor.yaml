apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: cairn
spec:
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [cairn-worker, cairn-serve]}
  podMetricsEndpoints:
    - {port: http, path: /metrics, interval: 15s}
