# Where cowork's pods run. Add a ResourceQuota to cap them: a run waits while it is full.
apiVersion: v1
kind: Namespace
metadata:
  name: cowork
  labels:
    pod-security.kubernetes.io/enforce: restricted
