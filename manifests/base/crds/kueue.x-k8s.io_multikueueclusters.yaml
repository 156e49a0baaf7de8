---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: multikueueclusters.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: MultiKueueCluster
    listKind: MultiKueueClusterList
    plural: multikueueclusters
    shortNames:
    - mkc
    singular: multikueuecluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Active')].status
      name: Connected
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: MultiKueueCluster is a worker cluster to which jobs can be sent.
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
            description: MultiKueueClusterSpec says how to reach a worker cluster.
            properties:
              clusterSource:
                description: Where the address and credentials come from.
                properties:
                  clusterProfileRef:
                    description: A ClusterProfile that describes the cluster.
                    properties:
                      name:
                        description: The name of the ClusterProfile.
                        maxLength: 256
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  kubeConfig:
                    description: A kubeconfig for the cluster.
                    properties:
                      location:
                        description: The name of a Secret in the operator's namespace,
                          or the path of a file in its container.
                        maxLength: 256
                        minLength: 1
                        type: string
                      locationType:
                        default: Secret
                        description: Which of the two location is.
                        enum:
                        - Secret
                        - Path
                        type: string
                    required:
                    - location
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set exactly one of kubeConfig and clusterProfileRef
                  rule: has(self.kubeConfig) != has(self.clusterProfileRef)
            required:
            - clusterSource
            type: object
          status:
            description: MultiKueueClusterStatus is the state of the connection.
            properties:
              conditions:
                description: The Active condition says whether the cluster is connected.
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
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
