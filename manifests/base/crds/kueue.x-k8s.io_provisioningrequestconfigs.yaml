---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: provisioningrequestconfigs.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: ProvisioningRequestConfig
    listKind: ProvisioningRequestConfigList
    plural: provisioningrequestconfigs
    shortNames:
    - prc
    singular: provisioningrequestconfig
  scope: Cluster
  versions:
  - name: v1beta2
    schema:
      openAPIV3Schema:
        description: ProvisioningRequestConfig says how an admission check asks the
          cluster autoscaler for nodes.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ProvisioningRequestConfigSpec describes the ProvisioningRequests
              to create.
            properties:
              managedResources:
                description: Only pod sets that use one of these resources need provisioning.
                  Empty means all pod sets.
                items:
                  description: ResourceName is the name identifying various resources
                    in a ResourceList.
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: set
              parameters:
                additionalProperties:
                  description: ProvisioningParameter is the value of one setting of
                    a provisioning class.
                  maxLength: 255
                  type: string
                description: Settings of that class, copied to each request.
                maxProperties: 100
                type: object
              podSetMergePolicy:
                description: Which pod sets are merged into one entry of the request.
                  Unset merges none.
                enum:
                - IdenticalPodTemplates
                - IdenticalWorkloadSchedulingRequirements
                type: string
              podSetUpdates:
                description: Changes that steer the pods to the provisioned nodes.
                properties:
                  nodeSelector:
                    description: Entries to add to the pods' node selector.
                    items:
                      description: ProvisioningNodeSelector is a node selector entry
                        whose value comes from a fulfilled request.
                      properties:
                        key:
                          description: The node label.
                          maxLength: 317
                          minLength: 1
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]$
                          type: string
                        valueFromProvisioningClassDetail:
                          description: The key in the request's status.provisioningClassDetails
                            that holds the value.
                          maxLength: 32768
                          minLength: 1
                          type: string
                      required:
                      - key
                      - valueFromProvisioningClassDetail
                      type: object
                    maxItems: 8
                    type: array
                    x-kubernetes-list-map-keys:
                    - key
                    x-kubernetes-list-type: map
                type: object
              provisioningClassName:
                description: The provisioning class to ask for.
                maxLength: 253
                minLength: 1
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              retryStrategy:
                default:
                  backoffBaseSeconds: 60
                  backoffLimitCount: 3
                  backoffMaxSeconds: 1800
                description: How often and how soon a failed request is repeated.
                properties:
                  backoffBaseSeconds:
                    default: 60
                    description: The wait before the first retry. It doubles each
                      time.
                    format: int32
                    minimum: 0
                    type: integer
                  backoffLimitCount:
                    default: 3
                    description: How many retries are made before the Workload is
                      deactivated.
                    format: int32
                    minimum: 0
                    type: integer
                  backoffMaxSeconds:
                    default: 1800
                    description: The longest wait.
                    format: int32
                    minimum: 0
                    type: integer
                type: object
            required:
            - provisioningClassName
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
