apiVersion: apps/v1
kind: Deployment
metadata: {name: cairn-serve, namespace: cairn}
spec:
  template:
    spec:
      containers:
        - name: serve
          volumeMounts:
            - {name: files, mountPath: /etc/cairn/files, readOnly: true}
      volumes:
        - name: files
          secret: {secretName: cairn-serve-files, optional: true}
---
apiVersion: batch/v1
kind: Job
metadata: {name: cairn-setup, namespace: cairn}
spec:
  template:
    spec:
      containers:
        - name: setup
          volumeMounts:
            - {name: files, mountPath: /etc/cairn/files, readOnly: true}
      volumes:
        - name: files
          secret: {secretName: cairn-serve-files, optional: true}
