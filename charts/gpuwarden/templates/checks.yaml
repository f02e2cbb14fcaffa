{{- /* What the schema cannot say, and would otherwise show only as pods that do not start. */}}
{{- $config := include "gpuwarden.config" . | fromYaml }}
{{- if or (dig "prove" "enabled" false $config) (dig "prove" "reruns" false $config) }}
{{- if not (dig "certification" "enabled" true $config) }}
{{- fail "config.prove needs the certification monitor; turn the monitor on, or prove off" }}
{{- end }}
{{- $trusted := dig "certification" "namespaces" list $config }}
{{- $namespace := required "config.prove.namespace must name the namespace to create Certifications in" $config.prove.namespace }}
{{- if and $trusted (not (has $namespace $trusted)) }}
{{- fail "config.prove.namespace must be one of config.certification.namespaces, or its results would not count" }}
{{- end }}
{{- end }}

{{- /* NVSentinel's values that would seem to stop holds, and do not. */}}
{{- if and (dig "dryRun" false (.Values.global | default dict)) (ne (dig "mode" "enforce" $config) "observe") }}
{{- fail "global.dryRun has no effect on gpuwarden; set config.mode=observe" }}
{{- end }}
{{- if hasKey (index .Values "nvcre-certification-monitor" | default dict) "enabled" }}
{{- fail "nvcre-certification-monitor.enabled has no effect; set global.nvcreCertificationMonitor.enabled" }}
{{- end }}
