---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: topologies.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: Topology
    listKind: TopologyList
    plural: topologies
    shortNames:
    - topo
    singular: topology
  scope: Cluster
  versions:
  - name: v1beta2
    schema:
      openAPIV3Schema:
        description: Topology describes how nodes are grouped, such as into blocks
          and racks.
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
            description: TopologySpec lists the levels of a Topology.
            properties:
              levels:
                description: The levels, from the widest to the narrowest. Immutable.
                items:
                  description: TopologyLevel is one level of a Topology.
                  properties:
                    nodeLabel:
                      description: The node label whose value says which domain of
                        this level a node is in.
                      maxLength: 316
                      minLength: 1
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]$
                      type: string
                  required:
                  - nodeLabel
                  type: object
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
                - message: must not repeat a nodeLabel
                  rule: self.all(a, self.exists_one(b, a.nodeLabel == b.nodeLabel))
                - message: kubernetes.io/hostname can only be the last level
                  rule: self.all(i, l, l.nodeLabel != 'kubernetes.io/hostname' ||
                    i == size(self) - 1)
            required:
            - levels
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
