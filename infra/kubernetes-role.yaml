# Lets the scaler set one workload's count, and write nothing else. It is for clusters with Entra ID but without
# Azure RBAC, for custom resources, and for anyone who wants less than Azure RBAC's write on a whole kind.
#
# Replace NAMESPACE, NAME, and PRINCIPAL_ID (the deployment's identityPrincipalId output), then `kubectl apply -f` it.
# For a StatefulSet or a custom resource, also replace the API group and the plural.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: queue-scaler-NAME
  namespace: NAMESPACE
rules:
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [NAME]
    verbs: [get, patch]
  # The workload itself gives the ready count, and the count too in the same call.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [NAME]
    verbs: [get]
  # The scaler does not write to a workload that an HPA also scales.
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: queue-scaler-NAME
  namespace: NAMESPACE
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: queue-scaler-NAME
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: PRINCIPAL_ID
