# Helm values that evict the pods which hang on a held GPU.
config:
  rulesets:
    - name: gpu-lost
      evict:
        after: 1m
        # Optional: give up on a pod this long after its grace period has ended.
        forceDeleteAfter: 5m
    - name: gpu-reset
      evict:
        after: 1m
