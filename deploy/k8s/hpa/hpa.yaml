# CPU says little about jobs that mostly wait on calls. Set minReplicas for your usual load.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: cairn-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: cairn-worker}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 300
      policies:
        - {type: Percent, value: 25, periodSeconds: 60}
