package api

import (
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
)

// Rules are what applies to the one who asks, in each LocalQueue of a namespace.
type Rules struct {
	Basis
	Items []QueueRules `json:"items"`
}

// QueueRules are the rules of one LocalQueue. A limit that is not set is absent.
type QueueRules struct {
	LocalQueue   string `json:"localQueue"`
	ClusterQueue string `json:"clusterQueue"`
	// Inactive says why it admits nothing.
	Inactive string `json:"inactive,omitempty"`
	// Quotas are those of the ClusterQueue.
	Quotas []Quota `json:"quotas,omitempty"`

	DefaultRunSeconds int64  `json:"defaultRunSeconds,omitempty"`
	MaxRunSeconds     int64  `json:"maxRunSeconds,omitempty"`
	MinRunSeconds     int64  `json:"minRunSeconds,omitempty"`
	MaxGraceSeconds   *int64 `json:"maxGraceSeconds,omitempty"`
	Backfill          bool   `json:"backfill,omitempty"`

	PerLocalQueue *sluice.LocalQueueCaps `json:"perLocalQueue,omitempty"`
	PerUser       *sluice.UserCaps       `json:"perUser,omitempty"`
	// Budgets are those that a job of the one who asks would draw on.
	Budgets []Budget `json:"budgets,omitempty"`
	// PriorityClasses are the WorkloadPriorityClasses that the one who asks may use, the highest first.
	PriorityClasses []PriorityClass `json:"priorityClasses,omitempty"`
}

// PriorityClass is a WorkloadPriorityClass.
type PriorityClass struct {
	Name  string `json:"name"`
	Value int32  `json:"value"`
}

// Trial says what would become of some jobs if they were created now, in their order.
type Trial struct {
	Items []*Why `json:"items"`
}
