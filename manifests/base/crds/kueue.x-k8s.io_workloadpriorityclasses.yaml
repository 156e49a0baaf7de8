---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: workloadpriorityclasses.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: WorkloadPriorityClass
    listKind: WorkloadPriorityClassList
    plural: workloadpriorityclasses
    shortNames:
    - wpc
    singular: workloadpriorityclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .value
      name: Value
      type: integer
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: WorkloadPriorityClass is a priority for queueing and preemption
          that leaves the priority of pods alone.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          description:
            description: When to use this class, for people to read.
            maxLength: 2048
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
          value:
            description: The priority of the Workloads in this class. Higher goes
              first.
            format: int32
            type: integer
        required:
        - value
        type: object
    served: true
    storage: true
    subresources: {}
