apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cairn-nats
spec:
  serviceName: cairn-nats
  selector:
    matchLabels: {app.kubernetes.io/name: cairn-nats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cairn-nats}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nats
          image: nats:2.15-alpine
          command: [nats-server, --config, /etc/nats/nats.conf]
          envFrom:
            - secretRef: {name: cairn-nats}
          env:
            - {name: GOMEMLIMIT, value: 920MiB}
          ports:
            - {name: nats, containerPort: 4222}
            - {name: monitor, containerPort: 8222}
          readinessProbe:
            httpGet: {path: /healthz, port: monitor}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: cairn-nats}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: cairn-nats
spec:
  selector: {app.kubernetes.io/name: cairn-nats}
  ports:
    - {name: nats, port: 4222, targetPort: nats}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cairn-nats
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: cairn-nats}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: cairn}
        - namespaceSelector:
            matchLabels: {cairn-client: "true"}
      ports:
        - {port: nats}
