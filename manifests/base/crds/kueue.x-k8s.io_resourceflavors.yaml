---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: resourceflavors.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: ResourceFlavor
    listKind: ResourceFlavorList
    plural: resourceflavors
    shortNames:
    - flavor
    - flavors
    - rf
    singular: resourceflavor
  scope: Cluster
  versions:
  - name: v1beta2
    schema:
      openAPIV3Schema:
        description: ResourceFlavor is one kind of node, such as a GPU model or spot
          capacity, in which quota can be given.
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
            description: ResourceFlavorSpec says which nodes belong to a flavor and
              who may use them.
            properties:
              nodeLabels:
                additionalProperties:
                  description: LabelValue is the value of a label.
                  maxLength: 63
                  pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                  type: string
                description: |-
                  The labels of the flavor's nodes. A pod set gets the flavor only if its node selector and affinity
                  allow them, and they are added to its node selector when it starts.
                maxProperties: 8
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: each key must be a label name, such as zone or example.com/zone
                  rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
              nodeTaints:
                description: |-
                  The taints of the flavor's nodes. A pod set gets the flavor only if it tolerates those with effect
                  NoSchedule or NoExecute.
                items:
                  description: |-
                    The node this Taint is attached to has the "effect" on
                    any pod that does not tolerate the Taint.
                  properties:
                    effect:
                      description: |-
                        Required. The effect of the taint on pods
                        that do not tolerate the taint.
                        Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: Required. The taint key to be applied to a node.
                      type: string
                    timeAdded:
                      description: TimeAdded represents the time at which the taint
                        was added.
                      format: date-time
                      type: string
                    value:
                      description: The taint value corresponding to the taint key.
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: must not repeat a key with the same effect
                  rule: self.all(a, self.exists_one(b, a.key == b.key && a.effect
                    == b.effect))
              tolerations:
                description: Tolerations that are added to the pods that get this
                  flavor.
                items:
                  description: |-
                    The pod this Toleration is attached to tolerates any taint that matches
                    the triple <key,value,effect> using the matching operator <operator>.
                  properties:
                    effect:
                      description: |-
                        Effect indicates the taint effect to match. Empty means match all taint effects.
                        When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: |-
                        Key is the taint key that the toleration applies to. Empty means match all taint keys.
                        If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                      type: string
                    operator:
                      description: |-
                        Operator represents a key's relationship to the value.
                        Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                        Exists is equivalent to wildcard for value, so that a pod can
                        tolerate all taints of a particular category.
                        Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                      type: string
                    tolerationSeconds:
                      description: |-
                        TolerationSeconds represents the period of time the toleration (which must be
                        of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                        it is not set, which means tolerate the taint forever (do not evict). Zero and
                        negative values will be treated as 0 (evict immediately) by the system.
                      format: int64
                      type: integer
                    value:
                      description: |-
                        Value is the taint value the toleration matches to.
                        If the operator is Exists, the value should be empty, otherwise just a regular string.
                      type: string
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              topologyName:
                description: The Topology of the flavor's nodes. Once it is set, it,
                  nodeLabels and tolerations are immutable.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
            type: object
            x-kubernetes-validations:
            - fieldPath: .nodeLabels
              message: needs at least one label when topologyName is set
              rule: '!has(self.topologyName) || (has(self.nodeLabels) && size(self.nodeLabels)
                > 0)'
            - fieldPath: .topologyName
              message: is immutable
              rule: '!has(oldSelf.topologyName) || (has(self.topologyName) && self.topologyName
                == oldSelf.topologyName)'
            - fieldPath: .nodeLabels
              message: is immutable when topologyName is set
              rule: '!has(oldSelf.topologyName) || (has(self.nodeLabels) && self.nodeLabels
                == oldSelf.nodeLabels)'
            - fieldPath: .tolerations
              message: is immutable when topologyName is set
              rule: '!has(oldSelf.topologyName) || (has(self.tolerations) ? self.tolerations
                : []) == (has(oldSelf.tolerations) ? oldSelf.tolerations : [])'
        type: object
    served: true
    storage: true
