# An Indexed Job whose pods fail together. One GPU's fault spares all their retries.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  annotations:
    gpuwarden.io/gang: "true"
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: GPUHardwareFault
          - type: GPUPeerFault
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    spec:
      restartPolicy: Never
      nodeSelector:
        nvidia.com/gpu.present: "true"
      containers:
        - name: main
          image: trainer
          resources:
            limits:
              nvidia.com/gpu: 1
