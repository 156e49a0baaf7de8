package simulate

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/forecast"
	"github.com/sluice/sluice/internal/workload"
)

// warnOfBacklogs warns of new jobs whose LocalQueue or user has reached its maxWaiting. They stay in the forecast, because whether the cluster
// refuses one depends on how fast the jobs before it start.
func (w *world) warnOfBacklogs(result *forecast.Forecast, submissions []submission, uids []types.UID) {
	waiting, arrivals := map[types.NamespacedName]int32{}, map[types.UID]forecast.Estimate{}
	queueOf := func(e forecast.Estimate) types.NamespacedName {
		return types.NamespacedName{Namespace: e.Workload.Namespace, Name: e.Workload.Spec.QueueName}
	}
	type userIn struct{ user, clusterQueue string }
	ofUser := map[userIn]int32{}
	count := func(e forecast.Estimate) {
		if e.Outcome != forecast.Starts && workload.Waits(e.Workload) {
			waiting[queueOf(e)]++
			ofUser[userIn{workload.User(e.Workload), e.ClusterQueue}]++
		}
	}
	for _, e := range result.Estimates {
		if strings.HasPrefix(string(e.Workload.UID), newUIDPrefix) {
			arrivals[e.Workload.UID] = e
		} else {
			count(e)
		}
	}
	for i, s := range submissions {
		e, isNew := arrivals[uids[i]]
		doc := w.byKey[key{kind: sluice.SchemeGroupVersion.WithKind("QueuePolicy").GroupKind(), name: e.ClusterQueue}]
		if !isNew || doc == nil || !workload.Waits(e.Workload) {
			continue
		}
		spec, who := doc.typed.(*sluice.QueuePolicy).Spec, userIn{workload.User(e.Workload), e.ClusterQueue}
		if caps := spec.PerLocalQueue; caps != nil && caps.MaxWaiting != nil && waiting[queueOf(e)] >= *caps.MaxWaiting {
			w.warn(s.doc, tooManyWaiting, fmt.Sprintf("it would be refused: LocalQueue %q has %d waiting jobs before it, and QueuePolicy %q allows %d (perLocalQueue.maxWaiting)",
				e.Workload.Spec.QueueName, waiting[queueOf(e)], e.ClusterQueue, *caps.MaxWaiting))
		} else if caps := spec.PerUser; caps != nil && caps.MaxWaiting != nil && who.user != "" && ofUser[who] >= *caps.MaxWaiting {
			w.warn(s.doc, tooManyWaiting, fmt.Sprintf("it would be refused: user %q has %d waiting jobs before it, and QueuePolicy %q allows %d (perUser.maxWaiting)",
				who.user, ofUser[who], e.ClusterQueue, *caps.MaxWaiting))
		} else {
			count(e)
		}
	}
}
