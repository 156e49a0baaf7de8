---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: cohorts.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: Cohort
    listKind: CohortList
    plural: cohorts
    shortNames:
    - co
    singular: cohort
  scope: Cluster
  versions:
  - name: v1beta2
    schema:
      openAPIV3Schema:
        description: Cohort is a group of ClusterQueues and other Cohorts that lend
          each other unused quota.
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
            description: CohortSpec places a Cohort in its tree and gives it quota
              of its own.
            properties:
              fairSharing:
                description: This cohort's claim on the unused quota of its parent.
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
              parentName:
                description: The cohort that this one belongs to. Unset makes it the
                  root of a tree.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              resourceGroups:
                description: Quota that the members share on top of their own. Its
                  limits apply to all members together.
                items:
                  description: |-
                    ResourceGroup gives quota for resources that a pod set must take from one flavor, such as the CPU and
                    memory of one kind of node.
                  properties:
                    coveredResources:
                      description: The resources of this group, such as cpu, memory
                        or nvidia.com/gpu.
                      items:
                        description: ResourceName is the name identifying various
                          resources in a ResourceList.
                        maxLength: 317
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]$
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    flavors:
                      description: The flavors that offer these resources, in the
                        order in which they are tried.
                      items:
                        description: FlavorQuotas is the quota held in one flavor.
                        properties:
                          name:
                            description: The name of a ResourceFlavor. A ClusterQueue
                              is inactive while one of its flavors is missing.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          resources:
                            description: One entry for each of the group's coveredResources,
                              in the same order.
                            items:
                              description: ResourceQuota is the quota for one resource
                                in one flavor.
                              properties:
                                borrowingLimit:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: The most that may be borrowed from
                                    the cohort on top of nominalQuota. Unset means
                                    no limit.
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                lendingLimit:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: The most that others in the cohort
                                    may borrow while it is unused. Unset means all
                                    of it.
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                name:
                                  description: The name of the resource.
                                  maxLength: 317
                                  type: string
                                nominalQuota:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: The amount that is owned. Zero still
                                    allows borrowing.
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                              required:
                              - name
                              - nominalQuota
                              type: object
                            maxItems: 64
                            minItems: 1
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                        required:
                        - name
                        - resources
                        type: object
                      maxItems: 64
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - coveredResources
                  - flavors
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .flavors
                    message: the resources of each flavor must be exactly coveredResources,
                      in the same order
                    rule: self.flavors.all(f, f.resources.map(r, r.name) == self.coveredResources)
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: a resource may be in the coveredResources of only one group
                  rule: self.all(i, g, self.all(j, h, j <= i || !sets.intersects(g.coveredResources,
                    h.coveredResources)))
                - message: a flavor may be in the flavors of only one group
                  rule: self.all(i, g, self.all(j, h, j <= i || !sets.intersects(g.flavors.map(f,
                    f.name), h.flavors.map(f, f.name))))
            type: object
            x-kubernetes-validations:
            - fieldPath: .resourceGroups
              message: borrowingLimit and lendingLimit need a parentName
              rule: has(self.parentName) || !has(self.resourceGroups) || self.resourceGroups.all(g,
                g.flavors.all(f, f.resources.all(r, !has(r.borrowingLimit) && !has(r.lendingLimit))))
          status:
            description: CohortStatus is the standing of a Cohort.
            properties:
              fairSharing:
                description: Set only while fair sharing is on.
                properties:
                  weightedShare:
                    description: |-
                      The largest borrowed fraction of any resource that the cohort can lend, in thousandths, divided by
                      the weight. It is 0 when nothing is borrowed.
                    format: int64
                    type: integer
                required:
                - weightedShare
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
