# Creates the streams and the queues' consumers. It changes nothing that exists.
apiVersion: batch/v1
kind: Job
metadata:
  name: cairn-setup
spec:
  backoffLimit: 20 # NATS may start later
  ttlSecondsAfterFinished: 30 # a Job cannot be changed, so it makes way for the next apply
  template:
    metadata:
      labels: {app.kubernetes.io/name: cairn-setup}
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false # they would add CAIRN_* variables, which Cairn reads as flags
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: setup
          image: cairn:dev
          command: [cairn, setup]
          args:
            - --queue=default
          envFrom:
            - secretRef: {name: cairn-serve}
          env:
            - {name: CAIRN_NATS_INBOX, value: _INBOX.operator}
            - {name: GOMEMLIMIT, value: 115MiB}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
