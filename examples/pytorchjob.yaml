# Kubeflow reads no pod condition. Under OnFailure it counts container restarts on
# the pods that it has, so evicting the faulty pod costs nothing. Use this with
# eviction.yaml. Each restart of a peer's container still counts.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
spec:
  runPolicy:
    backoffLimit: 1
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: OnFailure
      template: &pod
        spec:
          nodeSelector:
            nvidia.com/gpu.present: "true"
          containers:
            - name: pytorch
              image: trainer
              resources:
                limits:
                  nvidia.com/gpu: 1
    Worker:
      replicas: 1
      restartPolicy: OnFailure
      template: *pod
