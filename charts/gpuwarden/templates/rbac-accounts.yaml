{{- range $component := list "agent" "controller" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpuwarden-{{ $component }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "gpuwarden.labels" $ | nindent 4 }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: gpuwarden-{{ $component }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace }}
  {{- end }}
  labels: {{- include "gpuwarden.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: gpuwarden-{{ $component }}}
subjects:
  - {kind: ServiceAccount, name: gpuwarden-{{ $component }}, namespace: {{ $.Release.Namespace }}}
{{- end }}
{{- end }}
