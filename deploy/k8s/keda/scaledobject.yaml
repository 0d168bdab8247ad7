apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: cairn-worker
spec:
  scaleTargetRef: {name: cairn-worker}
  minReplicaCount: 0
  maxReplicaCount: 20
  pollingInterval: 5 # how long a job may wait before the first worker is asked for
  cooldownPeriod: 300
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 120
          policies:
            - {type: Percent, value: 25, periodSeconds: 60}
  triggers:
    # Not the nats-jetstream scaler: its lag counts jobs that wait, so a provider's outage would grow the fleet.
    - type: metrics-api
      metadata:
        url: http://cairn-serve.cairn.svc:8080/demand?queue=default
        valueLocation: demand
        targetValue: "48" # jobs a worker: three quarters of --concurrency, so that full workers ask for more
        activationTargetValue: "0"
