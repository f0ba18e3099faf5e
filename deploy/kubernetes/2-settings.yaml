apiVersion: v1
kind: ConfigMap
metadata: { name: settings, namespace: tradewind }
data:
  TRADEWIND__CORE__EXECUTOR: KubernetesExecutor
  TRADEWIND__CORE__EXECUTION_API_SERVER_URL: http://tradewind.tradewind.svc:8080/execution/
  TRADEWIND__API__HOST: 0.0.0.0
  TRADEWIND__KUBERNETES_EXECUTOR__NAMESPACE: tradewind-tasks
  TRADEWIND__KUBERNETES_EXECUTOR__POD_TEMPLATE_FILE: /etc/tradewind/worker.yaml
---
apiVersion: v1
kind: ConfigMap
metadata: { name: worker-template, namespace: tradewind }
data:
  worker.yaml: |
    apiVersion: v1
    kind: Pod
    spec:
      serviceAccountName: worker
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: base
          image: tradewind:latest
          resources:
            requests: { cpu: 250m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
