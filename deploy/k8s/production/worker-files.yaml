apiVersion: apps/v1
kind: Deployment
metadata: {name: cairn-worker, namespace: cairn}
spec:
  template:
    spec:
      containers:
        - name: worker
          volumeMounts:
            - {name: files, mountPath: /etc/cairn/files, readOnly: true}
      volumes:
        - name: files
          secret: {secretName: cairn-worker-files, optional: true}
