# Stands in for the cluster autoscaler's CRD, with the fields that Sluice writes and reads.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningrequests.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  names: {kind: ProvisioningRequest, plural: provisioningrequests}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [provisioningClassName, podSets]
            properties:
              provisioningClassName: {type: string}
              parameters: {type: object, additionalProperties: {type: string, maxLength: 255}}
              podSets:
                type: array
                minItems: 1
                items:
                  type: object
                  required: [count, podTemplateRef]
                  properties:
                    count: {type: integer, minimum: 1}
                    podTemplateRef: {type: object, required: [name], properties: {name: {type: string}}}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
