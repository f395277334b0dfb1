# A sandbox needs no network: all that it sends goes through the API server's `exec`, to the proxy in the daemon.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
  namespace: cowork
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# The next two serve the probe that shows whether `deny-all` is enforced. No skill runs in either pod.
# The listener is open to the whole namespace, so only a sandbox's own rule can keep the sandbox from it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: probe-listener
  namespace: cowork
spec:
  podSelector:
    matchLabels: {cowork.role: probe-listener}
  policyTypes: [Ingress]
  ingress:
    - from: [podSelector: {}]
      ports: [port: 3127]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: probe-control
  namespace: cowork
spec:
  podSelector:
    matchLabels: {cowork.role: probe-control}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {cowork.role: probe-listener}
      ports: [port: 3127]
