# A JobSet that restarts for free after a GPU hardware fault under any of its pods.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
spec:
  failurePolicy:
    maxRestarts: 0
    rules:
      - action: RestartJobSetAndIgnoreMaxRestarts
        onJobFailureReasons: [PodFailurePolicy]
        # Without this pattern, every FailJob rule would restart for free.
        onJobFailureMessagePatterns: ["GPU(Hardware|Peer)Fault"]
  replicatedJobs:
    - name: workers
      replicas: 4
      template:
        spec:
          completions: 4
          parallelism: 4
          backoffLimit: 0
          podFailurePolicy:
            rules:
              - action: FailJob
                onPodConditions:
                  - type: GPUHardwareFault
                  - type: GPUPeerFault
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
