# All that the daemon needs. Bind the role to your own users too, or give CI a token of this service account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cowork
  namespace: cowork
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [pods/exec]
    # Over a WebSocket it is a GET, and newer clusters ask for both.
    verbs: [get, create]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
---
# For the daemon. No pod runs as it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: coworkd
  namespace: cowork
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cowork
  namespace: cowork
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: cowork
subjects:
  - kind: ServiceAccount
    name: coworkd
    namespace: cowork
