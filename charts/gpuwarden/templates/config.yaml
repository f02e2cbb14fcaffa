apiVersion: v1
kind: ConfigMap
metadata:
  name: gpuwarden
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gpuwarden.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- include "gpuwarden.config" . | nindent 4 }}
