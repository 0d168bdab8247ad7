apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cairn-redis
spec:
  serviceName: cairn-redis
  selector:
    matchLabels: {app.kubernetes.io/name: cairn-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cairn-redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:8-alpine
          command: [sh, -ec]
          args:
            # Redis reads no variables, so the passwords go into a copy of its settings that stays in memory.
            - |
              sed -e "s/REDIS_WORKER_PASSWORD/$REDIS_WORKER_PASSWORD/" \
                  -e "s/REDIS_OPERATOR_PASSWORD/$REDIS_OPERATOR_PASSWORD/" \
                  /etc/redis/redis.conf /etc/redis/redis-users.conf > /run/redis/redis.conf
              exec redis-server /run/redis/redis.conf
          envFrom:
            - secretRef: {name: cairn-redis}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/redis, readOnly: true}
            - {name: run, mountPath: /run/redis}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: cairn-redis}
        - name: run
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: cairn-redis
spec:
  selector: {app.kubernetes.io/name: cairn-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cairn-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: cairn-redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: cairn}
      ports:
        - {port: redis}
