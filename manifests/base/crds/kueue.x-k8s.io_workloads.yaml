---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: workloads.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: Workload
    listKind: WorkloadList
    plural: workloads
    shortNames:
    - kwl
    - kueueworkload
    - kueueworkloads
    singular: workload
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.queueName
      name: Queue
      type: string
    - jsonPath: .status.admission.clusterQueue
      name: Reserved in
      type: string
    - jsonPath: .status.conditions[?(@.type=='Admitted')].status
      name: Admitted
      type: string
    - jsonPath: .status.conditions[?(@.type=='Finished')].status
      name: Finished
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: 'Workload is a job''s request for quota: the pods that must be
          able to start together.'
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
            description: WorkloadSpec is what a Workload asks for.
            properties:
              active:
                default: true
                description: False takes the Workload out of its queue, and evicts
                  it if it is running.
                type: boolean
              maximumExecutionTimeSeconds:
                description: The Workload is deactivated once it has been admitted
                  for this long, over all its runs.
                format: int32
                minimum: 1
                type: integer
              podSets:
                description: The groups of identical pods. While quota is reserved,
                  the only change allowed is a lower count.
                items:
                  description: PodSet is a group of identical pods.
                  properties:
                    count:
                      default: 1
                      description: The number of pods.
                      format: int32
                      minimum: 0
                      type: integer
                    minCount:
                      description: The fewest pods worth starting when count does
                        not fit. Only one pod set may have it.
                      format: int32
                      minimum: 1
                      type: integer
                    name:
                      default: main
                      description: The name of the pod set, unique in the Workload.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    template:
                      description: A pod template, as in a Job. It is stored as it
                        is given.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    topologyRequest:
                      description: How close together the pods must be.
                      properties:
                        podIndexLabel:
                          description: The pod label that holds each pod's index.
                          maxLength: 317
                          type: string
                        podSetGroupName:
                          description: Pod sets with the same group name get the same
                            flavor and domain.
                          maxLength: 256
                          type: string
                        podSetSliceRequiredTopology:
                          description: Each slice of podSetSliceSize pods must be
                            in one domain of this level.
                          maxLength: 63
                          type: string
                        podSetSliceSize:
                          description: The number of pods in a slice.
                          format: int32
                          minimum: 0
                          type: integer
                        podsetSliceRequiredTopologyConstraints:
                          description: Slices within slices, from the widest level
                            to the narrowest.
                          items:
                            description: SliceConstraint keeps each slice of a pod
                              set in one domain.
                            properties:
                              size:
                                description: The number of pods in a slice.
                                format: int32
                                minimum: 1
                                type: integer
                              topology:
                                description: The level of that domain.
                                maxLength: 63
                                minLength: 1
                                type: string
                            required:
                            - size
                            - topology
                            type: object
                          maxItems: 3
                          type: array
                          x-kubernetes-list-type: atomic
                        preferred:
                          description: All pods should be in one domain of this level.
                            Wider levels are tried if they do not fit.
                          maxLength: 63
                          type: string
                        required:
                          description: All pods must be in one domain of this level.
                          maxLength: 63
                          type: string
                        subGroupCount:
                          description: The number of subgroups.
                          format: int32
                          minimum: 0
                          type: integer
                        subGroupIndexLabel:
                          description: The pod label that holds the index of each
                            pod's subgroup, such as one Job of a JobSet.
                          maxLength: 317
                          type: string
                        unconstrained:
                          description: The pods may go wherever there is room.
                          type: boolean
                      type: object
                  required:
                  - template
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .minCount
                    message: must not exceed count
                    rule: '!has(self.minCount) || self.minCount <= self.count'
                maxItems: 18
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: at most one pod set may have a minCount
                  rule: size(self) == 1 || self.filter(p, has(p.minCount)).size()
                    <= 1
              preemptionGates:
                description: The Workload preempts no other until status.preemptionGates
                  shows each of these as open.
                items:
                  description: PreemptionGate keeps a Workload from preempting until
                    a controller opens it.
                  properties:
                    name:
                      description: The name of the gate.
                      maxLength: 63
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              priority:
                description: Higher goes first. Unset counts as 0.
                format: int32
                type: integer
              priorityClassRef:
                description: The class that priority was taken from.
                properties:
                  group:
                    description: The API group of the class.
                    enum:
                    - kueue.x-k8s.io
                    - scheduling.k8s.io
                    type: string
                  kind:
                    description: The kind of the class.
                    enum:
                    - WorkloadPriorityClass
                    - PriorityClass
                    type: string
                  name:
                    description: The name of the class.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - group
                - kind
                - name
                type: object
                x-kubernetes-validations:
                - fieldPath: .kind
                  message: must be WorkloadPriorityClass in group kueue.x-k8s.io,
                    and PriorityClass in scheduling.k8s.io
                  rule: (self.group == 'kueue.x-k8s.io') == (self.kind == 'WorkloadPriorityClass')
              queueName:
                description: The LocalQueue to wait in. It cannot change while quota
                  is reserved.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
            type: object
            x-kubernetes-validations:
            - fieldPath: .priority
              message: must be set when priorityClassRef is
              reason: FieldValueRequired
              rule: '!has(self.priorityClassRef) || has(self.priority)'
          status:
            description: WorkloadStatus is where a Workload stands.
            properties:
              accumulatedPastExecutionTimeSeconds:
                description: How long the Workload was admitted in its earlier runs.
                format: int32
                type: integer
              admission:
                description: The quota that is reserved. It is set and removed whole;
                  only its topology fields change in between.
                properties:
                  clusterQueue:
                    description: The ClusterQueue that is charged.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  podSetAssignments:
                    description: What each of spec.podSets got.
                    items:
                      description: PodSetAssignment is the quota reserved for one
                        pod set.
                      properties:
                        count:
                          description: The number of pods admitted. Unset means the
                            pod set's count.
                          format: int32
                          minimum: 0
                          type: integer
                        delayedTopologyRequest:
                          description: Pending while the topology assignment waits
                            for nodes to be provisioned.
                          enum:
                          - Pending
                          - Ready
                          maxLength: 7
                          type: string
                        flavors:
                          additionalProperties:
                            description: 'ObjectName is the name of another object:
                              a DNS subdomain.'
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          description: The flavor from which each resource is taken.
                          type: object
                        name:
                          default: main
                          description: The name of the pod set.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        resourceUsage:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: The quota reserved for all the pods together.
                          type: object
                        topologyAssignment:
                          description: Where the pods are to run.
                          properties:
                            levels:
                              description: The node labels that identify a domain,
                                from the widest level to the narrowest.
                              items:
                                maxLength: 317
                                type: string
                              maxItems: 16
                              minItems: 1
                              type: array
                              x-kubernetes-list-type: atomic
                            slices:
                              description: The domains, in batches.
                              items:
                                description: TopologySlice is a batch of domains with
                                  their pod counts.
                                properties:
                                  domainCount:
                                    description: The number of domains in the batch.
                                    format: int32
                                    minimum: 1
                                    type: integer
                                  podCounts:
                                    description: The number of pods in each domain.
                                    properties:
                                      individual:
                                        description: A count for each domain.
                                        items:
                                          format: int32
                                          minimum: 1
                                          type: integer
                                        maxItems: 100000
                                        minItems: 1
                                        type: array
                                        x-kubernetes-list-type: atomic
                                      universal:
                                        description: The count that all the domains
                                          share.
                                        format: int32
                                        minimum: 1
                                        type: integer
                                    type: object
                                    x-kubernetes-validations:
                                    - message: set exactly one of universal and individual
                                      rule: has(self.universal) != has(self.individual)
                                  valuesPerLevel:
                                    description: The label values of the domains,
                                      with one entry for each level.
                                    items:
                                      description: TopologyLevelValues holds the label
                                        values of a batch of domains at one level.
                                      properties:
                                        individual:
                                          description: A value for each domain.
                                          properties:
                                            prefix:
                                              description: The start that the values
                                                share.
                                              maxLength: 63
                                              type: string
                                            roots:
                                              description: The rest of each value.
                                              items:
                                                maxLength: 63
                                                type: string
                                              maxItems: 100000
                                              minItems: 1
                                              type: array
                                              x-kubernetes-list-type: atomic
                                            suffix:
                                              description: The end that the values
                                                share.
                                              maxLength: 63
                                              type: string
                                          required:
                                          - roots
                                          type: object
                                        universal:
                                          description: The value that all the domains
                                            share.
                                          maxLength: 63
                                          type: string
                                      type: object
                                      x-kubernetes-validations:
                                      - message: set exactly one of universal and
                                          individual
                                        rule: has(self.universal) != has(self.individual)
                                    maxItems: 16
                                    minItems: 1
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - domainCount
                                - podCounts
                                - valuesPerLevel
                                type: object
                                x-kubernetes-validations:
                                - fieldPath: .podCounts.individual
                                  message: must have domainCount entries
                                  rule: '!has(self.podCounts.individual) || size(self.podCounts.individual)
                                    == self.domainCount'
                                - fieldPath: .valuesPerLevel
                                  message: individual.roots must have domainCount
                                    entries
                                  rule: self.valuesPerLevel.all(v, !has(v.individual)
                                    || size(v.individual.roots) == self.domainCount)
                              maxItems: 1000
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - levels
                          - slices
                          type: object
                          x-kubernetes-validations:
                          - fieldPath: .slices
                            message: valuesPerLevel must have one entry for each of
                              levels
                            rule: self.slices.all(s, size(s.valuesPerLevel) == size(self.levels))
                      type: object
                      x-kubernetes-validations:
                      - message: count and flavors cannot change; remove the admission
                          first
                        rule: '(has(self.count) ? has(oldSelf.count) && self.count
                          == oldSelf.count : !has(oldSelf.count)) && (has(self.flavors)
                          ? has(oldSelf.flavors) && self.flavors == oldSelf.flavors
                          : !has(oldSelf.flavors))'
                    maxItems: 18
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
                x-kubernetes-validations:
                - fieldPath: .clusterQueue
                  message: cannot change; remove the admission first
                  rule: '(has(self.clusterQueue) ? has(oldSelf.clusterQueue) && self.clusterQueue
                    == oldSelf.clusterQueue : !has(oldSelf.clusterQueue))'
                - fieldPath: .podSetAssignments
                  message: cannot gain or lose entries; remove the admission first
                  rule: 'has(self.podSetAssignments) ? has(oldSelf.podSetAssignments)
                    && size(self.podSetAssignments) == size(oldSelf.podSetAssignments)
                    && self.podSetAssignments.all(a, oldSelf.podSetAssignments.exists(b,
                    a.name == b.name)) : !has(oldSelf.podSetAssignments)'
              admissionChecks:
                description: The state of each admission check that applies.
                items:
                  description: AdmissionCheckState is the verdict of one admission
                    check on a Workload.
                  properties:
                    lastTransitionTime:
                      description: When state last changed.
                      format: date-time
                      type: string
                    message:
                      description: The reason for the state, for people to read. It
                        may be empty.
                      maxLength: 32768
                      type: string
                    name:
                      description: The name of the AdmissionCheck.
                      maxLength: 316
                      minLength: 1
                      type: string
                    podSetUpdates:
                      description: Additions to the pod templates, made when the job
                        starts.
                      items:
                        description: PodSetUpdate is what an admission check adds
                          to one pod template. It cannot replace a value.
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations to add.
                            type: object
                          labels:
                            additionalProperties:
                              description: LabelValue is the value of a label.
                              maxLength: 63
                              pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                              type: string
                            description: Labels to add.
                            type: object
                          name:
                            description: The name of the pod set.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          nodeSelector:
                            additionalProperties:
                              description: LabelValue is the value of a label.
                              maxLength: 63
                              pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                              type: string
                            description: Node selector entries to add.
                            type: object
                          tolerations:
                            description: Tolerations to add.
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
                        required:
                        - name
                        type: object
                      maxItems: 18
                      type: array
                      x-kubernetes-list-type: atomic
                    requeueAfterSeconds:
                      description: With Retry, how long after lastTransitionTime the
                        Workload returns to its queue.
                      format: int32
                      minimum: 0
                      type: integer
                    retryCount:
                      description: How many times in a row the check has answered
                        Retry.
                      format: int32
                      minimum: 0
                      type: integer
                    state:
                      description: Ready lets the Workload start, Retry sends it back
                        to its queue, and Rejected deactivates it.
                      enum:
                      - Pending
                      - Ready
                      - Retry
                      - Rejected
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - name
                  - state
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .podSetUpdates
                    message: cannot change while the check stays Ready
                    rule: 'self.state != ''Ready'' || oldSelf.state != ''Ready'' ||
                      (has(self.podSetUpdates) ? self.podSetUpdates : []) == (has(oldSelf.podSetUpdates)
                      ? oldSelf.podSetUpdates : [])'
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              clusterName:
                description: The worker cluster that admitted the Workload.
                maxLength: 256
                type: string
              conditions:
                description: |-
                  QuotaReserved says whether the Workload holds quota, and if not, why. Admitted says that its pods may
                  start, Evicted that they must stop, and Finished that the job has ended.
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
              nominatedClusterNames:
                description: The worker clusters to which the Workload is offered.
                items:
                  maxLength: 256
                  type: string
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
              preemptionGates:
                description: The position of each of spec.preemptionGates.
                items:
                  description: PreemptionGateState is the position of one preemption
                    gate.
                  properties:
                    lastTransitionTime:
                      description: When position last changed.
                      format: date-time
                      type: string
                    name:
                      description: The name of the gate.
                      maxLength: 63
                      minLength: 1
                      type: string
                    position:
                      description: A closed gate keeps the Workload from preempting.
                      enum:
                      - Closed
                      - Open
                      type: string
                  required:
                  - lastTransitionTime
                  - name
                  - position
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              reclaimablePods:
                description: Pods that the job no longer needs, whose quota others
                  may use.
                items:
                  description: ReclaimablePod counts the pods of one pod set that
                    no longer need quota.
                  properties:
                    count:
                      description: The number of pods.
                      format: int32
                      minimum: 0
                      type: integer
                    name:
                      description: The name of the pod set.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - count
                  - name
                  type: object
                maxItems: 18
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              requeueState:
                description: The backoff after an eviction.
                properties:
                  count:
                    description: How many times the Workload was requeued because
                      its pods were not ready in time.
                    format: int32
                    minimum: 0
                    type: integer
                  requeueAt:
                    description: When the Workload returns to its queue.
                    format: date-time
                    type: string
                type: object
              resourceRequests:
                description: What a waiting Workload asks for, after defaults, exclusions
                  and transformations.
                items:
                  description: PodSetRequest is what one pod set asks for.
                  properties:
                    name:
                      description: The name of the pod set.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    resources:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      description: The requests of all its pods together.
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 18
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              schedulingStats:
                description: Counts of what has happened to the Workload.
                properties:
                  evictions:
                    description: The evictions, by cause.
                    items:
                      description: EvictionCount counts the evictions that had one
                        cause.
                      properties:
                        count:
                          description: The number of evictions.
                          format: int32
                          minimum: 0
                          type: integer
                        reason:
                          description: The reason of the Evicted condition.
                          maxLength: 316
                          type: string
                        underlyingCause:
                          description: A finer cause. It may be empty.
                          maxLength: 316
                          type: string
                      required:
                      - count
                      - reason
                      - underlyingCause
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-map-keys:
                    - reason
                    - underlyingCause
                    x-kubernetes-list-type: map
                type: object
              unhealthyNodes:
                description: Nodes of the topology assignment that have failed and
                  need a replacement.
                items:
                  description: UnhealthyNode is a failed node.
                  properties:
                    name:
                      description: The name of the node.
                      maxLength: 63
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
            x-kubernetes-validations:
            - fieldPath: .admission
              message: must be set while QuotaReserved is True
              reason: FieldValueRequired
              rule: has(self.admission) || !has(self.conditions) || !self.conditions.exists(c,
                c.type == 'QuotaReserved' && c.status == 'True')
            - fieldPath: .nominatedClusterNames
              message: must be empty when clusterName is set
              rule: '!has(self.clusterName) || !has(self.nominatedClusterNames) ||
                size(self.nominatedClusterNames) == 0'
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.queueName
          message: cannot change while quota is reserved
          rule: '(has(self.spec.queueName) ? has(oldSelf.spec.queueName) && self.spec.queueName
            == oldSelf.spec.queueName : !has(oldSelf.spec.queueName)) || !(has(self.status)
            && has(self.status.conditions) && self.status.conditions.exists(c, c.type
            == ''QuotaReserved'' && c.status == ''True''))'
        - fieldPath: .spec.priorityClassRef
          message: while quota is reserved, can only change from one WorkloadPriorityClass
            to another
          rule: '(has(self.spec.priorityClassRef) ? has(oldSelf.spec.priorityClassRef)
            && self.spec.priorityClassRef.kind == oldSelf.spec.priorityClassRef.kind
            && (self.spec.priorityClassRef.kind == ''WorkloadPriorityClass'' || self.spec.priorityClassRef.name
            == oldSelf.spec.priorityClassRef.name) : !has(oldSelf.spec.priorityClassRef))
            || !(has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c,
            c.type == ''QuotaReserved'' && c.status == ''True''))'
        - fieldPath: .spec.maximumExecutionTimeSeconds
          message: cannot change while the Workload is admitted
          rule: '(has(self.spec.maximumExecutionTimeSeconds) ? has(oldSelf.spec.maximumExecutionTimeSeconds)
            && self.spec.maximumExecutionTimeSeconds == oldSelf.spec.maximumExecutionTimeSeconds
            : !has(oldSelf.spec.maximumExecutionTimeSeconds)) || !(has(self.status)
            && has(self.status.conditions) && self.status.conditions.exists(c, c.type
            == ''Admitted'' && c.status == ''True''))'
        - fieldPath: .status.admission.podSetAssignments
          message: must have one entry for each of spec.podSets
          rule: '!(has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c,
            c.type == ''QuotaReserved'' && c.status == ''True'')) || (has(oldSelf.status)
            && has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c,
            c.type == ''QuotaReserved'' && c.status == ''True'')) || !has(self.status.admission)
            || (has(self.spec.podSets) && has(self.status.admission.podSetAssignments)
            ? size(self.spec.podSets) == size(self.status.admission.podSetAssignments)
            && self.spec.podSets.all(p, self.status.admission.podSetAssignments.exists(a,
            a.name == p.name)) : has(self.spec.podSets) == has(self.status.admission.podSetAssignments))'
        - fieldPath: .status.reclaimablePods
          message: each entry must name one of spec.podSets and not exceed its count
          rule: '!has(self.status) || !has(self.status.reclaimablePods) || self.status.reclaimablePods.all(r,
            (has(oldSelf.status) && has(oldSelf.status.reclaimablePods) && r in oldSelf.status.reclaimablePods)
            || (has(self.spec.podSets) && self.spec.podSets.exists(p, p.name == r.name
            && r.count <= p.count)))'
        - fieldPath: .status.admissionChecks
          message: each of podSetUpdates must name one of spec.podSets
          rule: '!has(self.status) || !has(self.status.admissionChecks) || self.status.admissionChecks.all(c,
            !has(c.podSetUpdates) || (has(oldSelf.status) && has(oldSelf.status.admissionChecks)
            && c in oldSelf.status.admissionChecks) || c.podSetUpdates.all(u, has(self.spec.podSets)
            && self.spec.podSets.exists(p, p.name == u.name)))'
        - fieldPath: .status.clusterName
          message: must be taken from nominatedClusterNames, and cannot change while
            it is set
          rule: '!has(self.status) || !has(self.status.clusterName) || (has(oldSelf.status)
            && (has(oldSelf.status.clusterName) ? self.status.clusterName == oldSelf.status.clusterName
            : has(oldSelf.status.nominatedClusterNames) && self.status.clusterName
            in oldSelf.status.nominatedClusterNames))'
    selectableFields:
    - jsonPath: .status.admission.clusterQueue
    served: true
    storage: true
    subresources:
      status: {}
