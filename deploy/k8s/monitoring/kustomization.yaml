# Scraping, alerts and a dashboard. It needs the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cairn
labels:
  - pairs: {app.kubernetes.io/part-of: cairn}
  # kube-prometheus-stack ignores monitors and rules without this label. Its value is the name of your Helm release.
  - pairs: {release: kube-prometheus-stack}
resources:
  - podmonitor.yaml
  - alerts.yaml
  - network.yaml
configMapGenerator:
  - name: cairn-dashboard
    files: [dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"} # what Grafana's sidecar looks for
