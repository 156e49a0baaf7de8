package pods

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/workload"
)

// succeededAnnotation, on a group's Workload, is the JSON of its succeededPods. Thanks to it, no finalizer has to keep
// a member until its group ends. It is a stored format.
const succeededAnnotation = "sluice.dev/succeeded-pods"

// succeededPods has the roles of the members that have succeeded. A key is the digest of a name, a slash and the last
// digits of a UID: whole names would not fit in an annotation.
type succeededPods map[string]string

func digest(name string) string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(name))) }

func lastDigits(uid types.UID) string {
	const digits = 12
	return string(uid[max(len(uid)-digits, 0):])
}

// names returns the digests of the members' names.
func (t succeededPods) names() map[string]bool {
	names := make(map[string]bool, len(t))
	for key := range t {
		name, _, _ := strings.Cut(key, "/")
		names[name] = true
	}
	return names
}

// add records a pod if it has succeeded in this group, and not in an earlier one of the same name.
func (t succeededPods) add(wl *kueue.Workload, pod *gatedpods.Pod) {
	if !pod.Succeeded() {
		return
	}
	// worksFor reads all the owners, so it is asked only about a new success.
	key := keyOfMember(pod)
	if _, known := t[key]; !known && worksFor(wl, pod) {
		t[key] = pod.Role()
	}
}

func keyOfMember(pod *gatedpods.Pod) string { return digest(pod.Name) + "/" + lastDigits(pod.UID) }

// worksFor reports whether a pod is or was a member of the group of wl, and has work that can be done.
func worksFor(wl *kueue.Workload, pod *gatedpods.Pod) bool {
	return pod.Annotations[gatedpods.ServingAnnotation] != "true" && (workload.OwnedBy(wl, pod.UID) || disowned(wl, pod))
}

// allSucceeded returns the members of a group that have succeeded, by what wl stores, what the pods show and what events showed.
func (s *set) allSucceeded(wl *kueue.Workload) succeededPods {
	var stored succeededPods
	_ = json.Unmarshal([]byte(wl.Annotations[succeededAnnotation]), &stored) // One that is damaged is written anew.
	all := succeededPods{}
	maps.Copy(all, stored)
	maps.Copy(all, s.seenSucceeded)
	for _, pod := range s.pods {
		all.add(wl, pod)
	}
	return all
}

// successes has what events have shown, by Workload, since a pod may be deleted before a sync has seen it.
type successes struct {
	mu         sync.Mutex
	byWorkload map[types.UID]succeededPods
	// exits has only those that are not stored yet.
	exits map[types.UID]cleanExits
}

func (s *successes) note(wl *kueue.Workload, pod *gatedpods.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byWorkload[wl.UID] == nil {
		s.byWorkload[wl.UID] = succeededPods{}
	}
	s.byWorkload[wl.UID].add(wl, pod)
	if pod.ExitedCleanly() && worksFor(wl, pod) {
		exits := s.exits[wl.UID]
		if exits.Pods == nil {
			exits.Pods = succeededPods{}
		}
		exits.Pods[keyOfMember(pod)], exits.Bare = pod.Role(), exits.Bare || metav1.GetControllerOfNoCopy(pod) == nil
		s.exits[wl.UID] = exits
	}
}

// of forgets the clean exits that wl has stored, so that one which is replaced later does not come back.
func (s *successes) of(wl *kueue.Workload) (succeededPods, cleanExits) {
	s.mu.Lock()
	defer s.mu.Unlock()
	exits := s.exits[wl.UID]
	if len(exits.Pods) > 0 {
		for key := range storedExits(wl).Pods {
			delete(exits.Pods, key)
		}
	}
	if len(exits.Pods) == 0 {
		delete(s.exits, wl.UID)
	}
	exits.Pods = maps.Clone(exits.Pods)
	return maps.Clone(s.byWorkload[wl.UID]), exits
}

func (s *successes) forget(wl *kueue.Workload) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byWorkload, wl.UID)
	delete(s.exits, wl.UID)
}
