# An account for Rundeck. Each part of the plugin has its own role: drop those you do not use.
apiVersion: v1
kind: Namespace
metadata: {name: rundeck}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: rundeck, namespace: rundeck}
---
# A lasting token, for a Rundeck outside the cluster.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: rundeck-token
  namespace: rundeck
  annotations: {kubernetes.io/service-account.name: rundeck}
---
# The node source and the drop-down. With namespace_filter, a RoleBinding in each is enough.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rundeck-list-pods}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: rundeck-list-pods}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rundeck-list-pods}
subjects: [{kind: ServiceAccount, name: rundeck, namespace: rundeck}]
---
# The executor and the copier. Whoever can exec can read a pod's secrets, so this is bound nowhere.
# Bind it in each namespace where jobs run:
#   kubectl -n prod create rolebinding rundeck --clusterrole rundeck-run-steps --serviceaccount rundeck:rundeck
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rundeck-run-steps}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
---
# Only for namespace_selector.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rundeck-list-namespaces}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: rundeck-list-namespaces}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rundeck-list-namespaces}
subjects: [{kind: ServiceAccount, name: rundeck, namespace: rundeck}]
---
# Only for node_details.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rundeck-list-nodes}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: rundeck-list-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rundeck-list-nodes}
subjects: [{kind: ServiceAccount, name: rundeck, namespace: rundeck}]
