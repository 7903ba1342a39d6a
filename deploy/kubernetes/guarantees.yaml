# A taint keeps others' pods off a guarantee's nodes. This refuses the GPU pods that would get past a taint.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: gpupool-guarantees}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  matchConditions:
    - name: not-the-pool
      expression: request.userInfo.username != 'system:serviceaccount:gpupool:gpupool'
    - name: asks-for-gpus
      expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([])).exists(
          c, has(c.resources) && has(c.resources.limits) && 'nvidia.com/gpu' in c.resources.limits
             && string(c.resources.limits['nvidia.com/gpu']) != '0')
  variables:
    - name: earlier
      expression: "request.operation == 'UPDATE' ? oldObject.spec.?tolerations.orValue([]) : []"
  validations:
    - expression: >-
        !object.spec.?tolerations.orValue([]).exists(
          t, t.?key.orValue('') in ['', 'gpupool/guarantee'] && t.?effect.orValue('') in ['', 'NoSchedule']
             && !(t in variables.earlier))
      reason: Forbidden
      message: a GPU pod may not tolerate gpupool/guarantee, or every taint. Name the taints that it tolerates
    - expression: request.operation == 'UPDATE' || object.spec.?nodeName.orValue('') == ''
      reason: Forbidden
      message: a GPU pod may not set nodeName, since the node may be guaranteed. Use a nodeSelector
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: gpupool-guarantees}
spec:
  policyName: gpupool-guarantees
  validationActions: [Deny]
  matchResources:
    # For the namespace of NVIDIA's GPU operator, whose validation pods name their node.
    namespaceSelector:
      matchExpressions:
        - {key: gpupool/exempt, operator: DoesNotExist}
