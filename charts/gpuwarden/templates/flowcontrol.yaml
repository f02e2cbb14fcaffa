{{- if .Values.agent.concurrencyShares }}
# All agents are one user. At the default level, a fault on a few hundred nodes fills that user's
# queues, and the API server turns the rest away for longer and longer.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: gpuwarden-agent
  labels: {{- include "gpuwarden.labels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ .Values.agent.concurrencyShares }}
    # Lent seats take up to 10 s to come back.
    lendablePercent: 0
    # Hundreds of writes at once would finish no sooner, and would crowd out the controller's.
    borrowingLimitPercent: 100
    limitResponse:
      type: Queue
      # As many waiting requests in all as the default level has, of which one flow may have 1,600.
      queuing: {queues: 8, handSize: 2, queueLengthLimit: 800}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: gpuwarden-agent
  labels: {{- include "gpuwarden.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: gpuwarden-agent}
  # Marks in one tenant's namespace rarely wait for another's, or for NodeHealths or Leases.
  distinguisherMethod: {type: ByNamespace}
  matchingPrecedence: 850
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {namespace: {{ quote .Release.Namespace }}, name: gpuwarden-agent}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
{{- end }}
