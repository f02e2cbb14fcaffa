{{- range $component := list "agent" "controller" }}
{{- if not (index $.Values $component).priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gpuwarden-{{ $component }}
  labels: {{- include "gpuwarden.labels" $ | nindent 4 }}
description: Keeps gpuwarden's {{ $component }} running when workloads fill a node.
value: 1000000000
# Installing gpuwarden must not evict a training job.
preemptionPolicy: Never
{{- end }}
{{- end }}
