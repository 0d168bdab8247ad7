apiVersion: apps/v1
kind: Deployment
metadata:
  name: cairn-worker
spec:
  # No replicas: the count is an autoscaler's, and an apply must not reset it.
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: cairn-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cairn-worker}
    spec:
      terminationGracePeriodSeconds: 35 # the drain, 2s to hand jobs back, 2s to send traces, and a margin
      automountServiceAccountToken: false
      enableServiceLinks: false # they would add CAIRN_* variables, which Cairn reads as flags
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: cairn-worker}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: cairn-worker}
      containers:
        - name: worker
          image: cairn:dev
          command: [worker]
          args:
            - --graphs=/etc/cairn/graphs
            - --queue=default
            - --concurrency=64
            - --drain=25s
            - --listen=:9090
          envFrom:
            - secretRef: {name: cairn-worker}
          env:
            - {name: CAIRN_NATS_INBOX, value: _INBOX.worker}
            - {name: GOMEMLIMIT, value: 460MiB} # 90% of the limit, so that Go collects before the kernel kills
          ports:
            - {name: http, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: graphs, mountPath: /etc/cairn/graphs, readOnly: true}
      volumes:
        - name: graphs
          configMap: {name: cairn-graphs}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cairn-worker
spec:
  maxUnavailable: 25%
  # An outage of NATS or Redis makes every pod unready, and must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: cairn-worker}
