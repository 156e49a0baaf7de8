---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: clusterqueues.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: ClusterQueue
    listKind: ClusterQueueList
    plural: clusterqueues
    shortNames:
    - cq
    singular: clusterqueue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cohortName
      name: Cohort
      type: string
    - jsonPath: .spec.queueingStrategy
      name: Strategy
      priority: 1
      type: string
    - jsonPath: .status.pendingWorkloads
      name: Pending Workloads
      type: integer
    - jsonPath: .status.admittedWorkloads
      name: Admitted Workloads
      priority: 1
      type: integer
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: ClusterQueue is a pool of quota, with the rules by which Workloads
          get it.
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
            description: ClusterQueueSpec is a ClusterQueue's quota and policies.
            properties:
              admissionChecksStrategy:
                description: The checks that a Workload must pass, after reserving
                  quota, to be admitted.
                properties:
                  admissionChecks:
                    description: The checks, each with the flavors that it applies
                      to.
                    items:
                      description: AdmissionCheckStrategyRule applies one AdmissionCheck.
                      properties:
                        name:
                          description: The name of the AdmissionCheck.
                          maxLength: 316
                          minLength: 1
                          type: string
                        onFlavors:
                          description: The check applies to Workloads that get one
                            of these flavors. Empty means all of the queue's flavors.
                          items:
                            description: 'ObjectName is the name of another object:
                              a DNS subdomain.'
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: set
                      required:
                      - name
                      type: object
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                required:
                - admissionChecks
                type: object
              admissionScope:
                description: Whether the past usage of each LocalQueue affects the
                  order of admission.
                properties:
                  admissionMode:
                    description: UsageBasedAdmissionFairSharing puts Workloads of
                      the LocalQueue that has used least first.
                    enum:
                    - UsageBasedAdmissionFairSharing
                    - NoAdmissionFairSharing
                    type: string
                required:
                - admissionMode
                type: object
              cohortName:
                description: The cohort in which this queue lends and borrows unused
                  quota. No Cohort object needs to exist.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              concurrentAdmissionPolicy:
                description: Lets a Workload pursue several flavors at once. Immutable.
                properties:
                  migration:
                    description: Whether a running Workload moves when an earlier
                      flavor frees up.
                    properties:
                      constraints:
                        description: Limits on the move.
                        properties:
                          lastAcceptableFlavorName:
                            description: Only this flavor and those before it are
                              worth moving to.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                        type: object
                      mode:
                        description: TryPreferredFlavors moves it to an earlier flavor.
                          RetainFirstAdmission leaves it where it started.
                        enum:
                        - TryPreferredFlavors
                        - RetainFirstAdmission
                        maxLength: 253
                        type: string
                    required:
                    - mode
                    type: object
                required:
                - migration
                type: object
              fairSharing:
                description: This queue's claim on the unused quota of its cohort.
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
              flavorFungibility:
                default: {}
                description: Whether to try the next flavor before borrowing or preempting
                  in this one.
                properties:
                  preference:
                    description: Which to choose when every flavor needs borrowing
                      or preemption. Unset prefers borrowing.
                    enum:
                    - BorrowingOverPreemption
                    - PreemptionOverBorrowing
                    type: string
                  whenCanBorrow:
                    default: MayStopSearch
                    description: What to do at a flavor in which the Workload fits
                      by borrowing.
                    enum:
                    - MayStopSearch
                    - TryNextFlavor
                    type: string
                  whenCanPreempt:
                    default: TryNextFlavor
                    description: What to do at a flavor in which the Workload fits
                      by preempting.
                    enum:
                    - MayStopSearch
                    - TryNextFlavor
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .preference
                  message: needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor
                  rule: '!has(self.preference) || (self.whenCanBorrow == ''TryNextFlavor''
                    && self.whenCanPreempt == ''TryNextFlavor'')'
              namespaceSelector:
                description: The namespaces whose Workloads may be admitted. Unset
                  selects none, and {} selects all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              preemption:
                default: {}
                description: Which Workloads may be evicted to make room for one that
                  waits in this queue.
                properties:
                  borrowWithinCohort:
                    default: {}
                    description: Whether a Workload that has to borrow may itself
                      evict Workloads of other queues.
                    properties:
                      maxPriorityThreshold:
                        description: Workloads with a priority above this are spared.
                        format: int32
                        type: integer
                      policy:
                        default: Never
                        description: LowerPriority allows evicting Workloads of lower
                          priority.
                        enum:
                        - Never
                        - LowerPriority
                        type: string
                    type: object
                  reclaimWithinCohort:
                    default: Never
                    description: Which Workloads of other queues in the cohort may
                      be evicted while those queues borrow.
                    enum:
                    - Never
                    - LowerPriority
                    - Any
                    type: string
                  withinClusterQueue:
                    default: Never
                    description: Which Workloads of this queue may be evicted.
                    enum:
                    - Never
                    - LowerPriority
                    - LowerOrNewerEqualPriority
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .borrowWithinCohort
                  message: needs a reclaimWithinCohort other than Never
                  rule: self.reclaimWithinCohort != 'Never' || self.borrowWithinCohort.policy
                    == 'Never'
              queueingStrategy:
                default: BestEffortFIFO
                description: |-
                  Workloads are ordered by priority, then by age. With StrictFIFO, one that does not fit blocks those
                  behind it. With BestEffortFIFO, they may pass it.
                enum:
                - StrictFIFO
                - BestEffortFIFO
                type: string
              resourceGroups:
                description: The quota. A resource or a flavor may be in only one
                  group.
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
            - fieldPath: .resourceGroups
              message: borrowingLimit and lendingLimit need a cohortName
              rule: has(self.cohortName) || !has(self.resourceGroups) || self.resourceGroups.all(g,
                g.flavors.all(f, f.resources.all(r, !has(r.borrowingLimit) && !has(r.lendingLimit))))
            - fieldPath: .resourceGroups
              message: at most 256 flavors in all groups together
              rule: '!has(self.resourceGroups) || self.resourceGroups.map(g, size(g.flavors)).sum()
                <= 256'
            - fieldPath: .resourceGroups
              message: at most 256 coveredResources in all groups together
              rule: '!has(self.resourceGroups) || self.resourceGroups.map(g, size(g.coveredResources)).sum()
                <= 256'
            - fieldPath: .resourceGroups
              message: at most 512 pairs of flavor and resource in one group
              rule: '!has(self.resourceGroups) || self.resourceGroups.all(g, size(g.flavors)
                * size(g.coveredResources) <= 512)'
            - fieldPath: .concurrentAdmissionPolicy
              message: is immutable
              rule: 'has(self.concurrentAdmissionPolicy) ? has(oldSelf.concurrentAdmissionPolicy)
                && self.concurrentAdmissionPolicy == oldSelf.concurrentAdmissionPolicy
                : !has(oldSelf.concurrentAdmissionPolicy)'
          status:
            description: ClusterQueueStatus is what a ClusterQueue holds now.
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
              flavorsReservation:
                description: The quota held by Workloads with a reservation, admitted
                  or not.
                items:
                  description: FlavorUsage is a ClusterQueue's use of one flavor.
                  properties:
                    name:
                      description: The name of the flavor.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    resources:
                      description: The use of each resource.
                      items:
                        description: ResourceUsage is a ClusterQueue's use of one
                          resource in one flavor.
                        properties:
                          borrowed:
                            anyOf:
                            - type: integer
                            - type: string
                            description: The part of total that is above nominalQuota.
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          name:
                            description: The name of the resource.
                            type: string
                          total:
                            anyOf:
                            - type: integer
                            - type: string
                            description: The amount in use, including what is borrowed.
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
                  description: FlavorUsage is a ClusterQueue's use of one flavor.
                  properties:
                    name:
                      description: The name of the flavor.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    resources:
                      description: The use of each resource.
                      items:
                        description: ResourceUsage is a ClusterQueue's use of one
                          resource in one flavor.
                        properties:
                          borrowed:
                            anyOf:
                            - type: integer
                            - type: string
                            description: The part of total that is above nominalQuota.
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          name:
                            description: The name of the resource.
                            type: string
                          total:
                            anyOf:
                            - type: integer
                            - type: string
                            description: The amount in use, including what is borrowed.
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
