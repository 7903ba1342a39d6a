# The namespaces, and all that the control plane may do in the cluster.
apiVersion: v1
kind: Namespace
metadata: {name: gpupool}
---
# Only the pool should have rights here: whoever can make a pod in it can read every run's secrets.
apiVersion: v1
kind: Namespace
metadata: {name: gpupool-work}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpupool, namespace: gpupool}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: gpupool}
value: 1000000
preemptionPolicy: Never
description: The pool's pods go first and are not preempted. They preempt nothing, since the pool chooses its victims.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gpupool, namespace: gpupool-work}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # Uploads, `shell`, `exec` and `forward`.
  - {apiGroups: [""], resources: [pods/exec, pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gpupool, namespace: gpupool-work}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpupool}
subjects: [{kind: ServiceAccount, name: gpupool, namespace: gpupool}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gpupool}
rules:
  # Cordons and taints.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  # Others' pods take room, are in the ledger, and give way to guarantees and drains.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicybindings]
    resourceNames: [gpupool-guarantees]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gpupool}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpupool}
subjects: [{kind: ServiceAccount, name: gpupool, namespace: gpupool}]
