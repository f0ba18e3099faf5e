# The scheduler and the server share a pod, and so a disk for logs. The Secret `tradewind` is yours to create.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: logs, namespace: tradewind }
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 10Gi }
---
apiVersion: v1
kind: Service
metadata: { name: tradewind, namespace: tradewind }
spec:
  selector: { app: tradewind }
  ports:
    - { name: http, port: 8080 }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: tradewind, namespace: tradewind }
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: tradewind }
  template:
    metadata:
      labels: { app: tradewind }
    spec:
      serviceAccountName: scheduler
      securityContext:
        runAsNonRoot: true
        fsGroup: 50000
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: logs, persistentVolumeClaim: { claimName: logs } }
        - { name: worker-template, configMap: { name: worker-template } }
      initContainers:
        - name: init
          image: tradewind:latest
          args: [sh, -c, tradewind db migrate && tradewind users create -u admin -r Admin --use-random-password]
          envFrom: &settings
            - configMapRef: { name: settings }
            - secretRef: { name: tradewind }
          volumeMounts: &mounts
            - { name: logs, mountPath: /opt/tradewind/logs }
            - { name: worker-template, mountPath: /etc/tradewind }
          securityContext: &confined
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
      containers:
        - name: scheduler
          image: tradewind:latest
          args: [tradewind, scheduler]
          envFrom: *settings
          volumeMounts: *mounts
          securityContext: *confined
          resources:
            requests: { cpu: 500m, memory: 512Mi }
        - name: webserver
          image: tradewind:latest
          args: [tradewind, webserver]
          envFrom: *settings
          volumeMounts: *mounts
          securityContext: *confined
          resources:
            requests: { cpu: 250m, memory: 256Mi }
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            tcpSocket: { port: http }
            periodSeconds: 2
