apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuwarden-view
  labels:
    {{- include "gpuwarden.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [gpuwarden.io], resources: [verdicts], verbs: [get, list, watch]}
---
# Bind this to the people who run status, release and report.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuwarden-operator
  labels: {{- include "gpuwarden.labels" . | nindent 4 }}
rules:
  - {apiGroups: [gpuwarden.io], resources: [nodehealths], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [gpuwarden.io], resources: [verdicts], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes, pods], verbs: [get, list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}
  - {apiGroups: [nvcre.nvidia.com], resources: [certifications], verbs: [get, list]}
