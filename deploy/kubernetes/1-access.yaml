# Whoever can create a pod can read its namespace's Secrets, so tasks run apart from the database's password.
apiVersion: v1
kind: Namespace
metadata:
  name: tradewind
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: tradewind-tasks
  labels:
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: scheduler, namespace: tradewind }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: worker, namespace: tradewind-tasks }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: run-pods, namespace: tradewind-tasks }
rules:
  - { apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, patch, delete] }
  - { apiGroups: [""], resources: [pods/log], verbs: [get] }
  # Only KubernetesPodOperator needs these two: for its XCom, and for its log.
  - { apiGroups: [""], resources: [pods/exec], verbs: [create, get] }
  - { apiGroups: [""], resources: [events], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: run-pods, namespace: tradewind-tasks }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: run-pods }
subjects:
  - { kind: ServiceAccount, name: scheduler, namespace: tradewind }
  # Remove this one if no DAG uses KubernetesPodOperator.
  - { kind: ServiceAccount, name: worker, namespace: tradewind-tasks }
