---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: localqueues.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: LocalQueue
    listKind: LocalQueueList
    plural: localqueues
    shortNames:
    - queue
    - queues
    - lq
    singular: localqueue
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterQueue
      name: ClusterQueue
      type: string
    - jsonPath: .status.pendingWorkloads
      name: Pending Workloads
      type: integer
    - jsonPath: .status.admittedWorkloads
      name: Admitted Workloads
      type: integer
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: LocalQueue is the queue that jobs in a namespace name. It leads
          to a ClusterQueue.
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
            default: {}
            description: LocalQueueSpec says where a LocalQueue leads.
            properties:
              clusterQueue:
                description: The ClusterQueue whose quota this queue's Workloads use.
                  Immutable once set.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              fairSharing:
                description: This queue's claim against the other LocalQueues of its
                  ClusterQueue.
                properties:
                  weight:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 1
                    description: Twice the weight earns twice the share. With weight
                      0, everyone else goes first.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be 0 or greater than 1e-9
                      rule: type(self) == int || !isQuantity(self) || !quantity(self).isGreaterThan(quantity('0'))
                        || quantity(self).isGreaterThan(quantity('1n'))
                type: object
              stopPolicy:
                default: None
                description: Hold admits nothing new and lets admitted Workloads finish.
                  HoldAndDrain evicts them too.
                enum:
                - None
                - Hold
                - HoldAndDrain
                type: string
            type: object
            x-kubernetes-validations:
            - fieldPath: .clusterQueue
              message: is immutable
              rule: '!has(oldSelf.clusterQueue) || (has(self.clusterQueue) && self.clusterQueue
                == oldSelf.clusterQueue)'
          status:
            description: LocalQueueStatus is what a LocalQueue holds now.
            properties:
              admittedWorkloads:
                description: How many Workloads are admitted and not finished.
                format: int32
                type: integer
              conditions:
                description: The Active condition says whether the queue admits Workloads,
                  and if not, why.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              fairSharing:
                description: Set only while admission fair sharing is on.
                properties:
                  admissionFairSharingStatus:
                    description: The usage that orders this queue against the others
                      of its ClusterQueue.
                    properties:
                      consumedResources:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: A moving average of the usage, in which old samples
                          fade.
                        type: object
                      lastUpdate:
                        description: When the last sample was taken.
                        format: date-time
                        type: string
                    required:
                    - consumedResources
                    - lastUpdate
                    type: object
                  weightedShare:
                    description: The queue's share, divided by its weight.
                    format: int64
                    type: integer
                required:
                - weightedShare
                type: object
              flavorsReservation:
                description: The quota held by Workloads with a reservation, admitted
                  or not.
                items:
                  description: LocalQueueFlavorUsage is a LocalQueue's use of one
                    flavor.
                  properties:
                    name:
                      description: The name of the flavor.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    resources:
                      description: The use of each resource.
                      items:
                        description: LocalQueueResourceUsage is a LocalQueue's use
                          of one resource in one flavor.
                        properties:
                          name:
                            description: The name of the resource.
                            type: string
                          total:
                            anyOf:
                            - type: integer
                            - type: string
                            description: The amount in use.
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                        required:
                        - name
                        type: object
                      maxItems: 64
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - name
                  - resources
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              flavorsUsage:
                description: The quota held by admitted Workloads.
                items:
                  description: LocalQueueFlavorUsage is a LocalQueue's use of one
                    flavor.
                  properties:
                    name:
                      description: The name of the flavor.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    resources:
                      description: The use of each resource.
                      items:
                        description: LocalQueueResourceUsage is a LocalQueue's use
                          of one resource in one flavor.
                        properties:
                          name:
                            description: The name of the resource.
                            type: string
                          total:
                            anyOf:
                            - type: integer
                            - type: string
                            description: The amount in use.
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                        required:
                        - name
                        type: object
                      maxItems: 64
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - name
                  - resources
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              pendingWorkloads:
                description: How many Workloads wait for quota.
                format: int32
                type: integer
              reservingWorkloads:
                description: How many Workloads hold quota, admitted or not.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
