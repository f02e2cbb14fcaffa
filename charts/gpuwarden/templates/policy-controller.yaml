# The right to patch pods would otherwise reach their images, and the right to patch their status their labels.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpuwarden-controller
  labels: {{- include "gpuwarden.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE]}
  matchConditions:
    - name: controller
      expression: request.userInfo.username == {{ include "gpuwarden.user" (dict "root" . "component" "controller") | quote }}
  validations:
    - expression: >-
        [[object, oldObject], [oldObject, object]].all(p,
          p[0].spec.all(k, k == 'activeDeadlineSeconds' || k in p[1].spec && p[0].spec[k] == p[1].spec[k]) &&
          p[0].metadata.all(k, k in ['managedFields', 'resourceVersion', 'generation'] || k in p[1].metadata && p[0].metadata[k] == p[1].metadata[k]))
      message: the controller may change only a pod's status and activeDeadlineSeconds
---
{{ include "gpuwarden.policyBinding" (dict "root" . "name" "gpuwarden-controller") }}
