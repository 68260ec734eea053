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
# For include_idle. The source, the executor and the copier work without it, but with it they know
# a Deployment's newest revision and the CronJob of a Job that was made by hand. They also list only
# one workload's pods, and can say why it has none.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rundeck-read-workloads}
rules:
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get, list]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: rundeck-read-workloads}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rundeck-read-workloads}
subjects: [{kind: ServiceAccount, name: rundeck, namespace: rundeck}]
---
# The executor, the copier and the fetch step. Whoever can exec can read a pod's secrets, so this
# is bound nowhere. Bind it in each namespace where jobs run:
#   kubectl -n prod create rolebinding rundeck-run-steps --clusterrole rundeck-run-steps --serviceaccount rundeck:rundeck
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rundeck-run-steps}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
---
# The run step with place=pod, mark and history. Bind this role and the next ones in the
# same way, in each namespace where you use them.
# Events and logs only help to explain a wait that fails.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rundeck-run-once}
rules:
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets, controllerrevisions], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, create, update]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
# The run step with place=one-off. Whoever can create pods can read every Secret of the namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rundeck-one-off}
rules:
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets, controllerrevisions], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, create, update]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [pods/attach], verbs: [get, create]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
# The rollout step. Whoever can patch a workload can run any image in it.
# Leases are for taking turns with tasks. Deleting a pod is for an undo that a
# StatefulSet's broken pod holds up.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rundeck-rollout}
rules:
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, patch]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get, patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, create, update]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [apps], resources: [replicasets, controllerrevisions], verbs: [list]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
# status, history and the node source's include_tasks. It only reads. For the whole cluster:
#   kubectl create clusterrolebinding rundeck-status --clusterrole rundeck-status --serviceaccount rundeck:rundeck
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rundeck-status}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get, list]}
  - {apiGroups: [apps], resources: [replicasets, controllerrevisions], verbs: [list]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
# The logs step.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rundeck-logs}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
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
