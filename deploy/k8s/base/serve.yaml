apiVersion: apps/v1
kind: Deployment
metadata:
  name: cairn-serve
spec:
  replicas: 2 # the autoscaler asks it for the demand, so one must always be up
  selector:
    matchLabels: {app.kubernetes.io/name: cairn-serve}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cairn-serve}
    spec:
      terminationGracePeriodSeconds: 30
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
            matchLabels: {app.kubernetes.io/name: cairn-serve}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: cairn-serve}
      containers:
        - name: serve
          image: cairn:dev
          command: [cairn, serve]
          args:
            - --listen=:8080
            # Add the name of your Ingress, if you make one.
            - --allow-host=cairn-serve,cairn-serve.$(POD_NAMESPACE),cairn-serve.$(POD_NAMESPACE).svc,cairn-serve.$(POD_NAMESPACE).svc.cluster.local
          envFrom:
            - secretRef: {name: cairn-serve}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: CAIRN_NATS_INBOX, value: _INBOX.operator}
            - {name: GOMEMLIMIT, value: 230MiB}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 2
          lifecycle:
            preStop:
              sleep: {seconds: 5} # until the Service has stopped sending requests here
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: cairn-serve
spec:
  selector: {app.kubernetes.io/name: cairn-serve}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cairn-serve
spec:
  maxUnavailable: 1
  # An outage of NATS or Redis makes every pod unready, and must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: cairn-serve}
