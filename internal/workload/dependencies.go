package workload

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

const (
	// AfterAnnotation names the jobs of its namespace that must succeed before a job is queued, and AfterAnyAnnotation those
	// that must end in any way. A Workload has a copy of both.
	AfterAnnotation    = "sluice.dev/after"
	AfterAnyAnnotation = "sluice.dev/after-any"

	// DependenciesMet has a DependencyState as its reason, and the rest of a Verdict as JSON in its message. It is a stored format.
	DependenciesMet = "sluice.dev/DependenciesMet"

	// maxDependencies is the number of bits in Verdict.Met.
	maxDependencies = 64
)

// AfterAnnotations are both of them.
var AfterAnnotations = []string{AfterAnnotation, AfterAnyAnnotation}

// Dependency is one job in those annotations. Its Type is a kind as kubectl takes it.
type Dependency struct {
	Type, Name string
	AnyEnd     bool
}

func (d Dependency) String() string { return d.Type + "/" + d.Name }

// shortTypes are the short names of the kinds that have one.
var shortTypes = map[string]string{"po": "pod", "sts": "statefulset", "wl": "workload", "kwl": "workload", "lws": "leaderworkerset", "aw": "appwrapper"}

// IsType reports whether a type as kubectl takes it, such as job or rayjobs.ray.io, names a kind.
func IsType(given, kind string) bool {
	given, _, _ = strings.Cut(strings.ToLower(given), ".")
	plural, singular := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind})
	return given == plural.Resource || cmp.Or(shortTypes[given], given) == singular.Resource
}

// DependenciesIn reads the annotations of a job or Workload. A name without a type is a Job's.
func DependenciesIn(annotations map[string]string) (all []Dependency, _ error) {
	for _, key := range AfterAnnotations {
		for item := range strings.FieldsFuncSeq(annotations[key], func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
			d := Dependency{Type: "job", Name: item, AnyEnd: key == AfterAnyAnnotation}
			if kind, name, typed := strings.Cut(item, "/"); typed {
				d.Type, d.Name = strings.ToLower(kind), name
			}
			if len(validation.IsDNS1123Subdomain(d.Type))+len(validation.IsDNS1123Subdomain(d.Name)) > 0 {
				return nil, fmt.Errorf("the annotation %s has the item %.100q, but each must name a job of the same namespace, such as job/prepare", key, item)
			}
			all = append(all, d)
			if len(all) > maxDependencies {
				return nil, fmt.Errorf("the annotations %s and %s may name at most %d jobs", AfterAnnotation, AfterAnyAnnotation, maxDependencies)
			}
		}
	}
	return all, nil
}

// DependencyState is where one dependency stands.
type DependencyState string

// Each of these states is graver than those before it.
const (
	DependencyMet        DependencyState = "Met"
	DependencyWaiting    DependencyState = "Waiting"
	DependencyMissing    DependencyState = "Missing"
	DependencyCircular   DependencyState = "Circular"
	DependencyFailed     DependencyState = "Failed"
	DependencyUnreadable DependencyState = "Unreadable"
)

// Verdict says where all the dependencies of a Workload stand.
type Verdict struct {
	// For is a digest of the annotations that were judged.
	For string `json:"for"`
	// Met has a bit for each dependency that was once met, and so stays met after its job has been deleted.
	Met uint64 `json:"met,omitempty"`
	// State is that of the gravest dependency, which is the one at Index. Detail is the outcome of one that has failed.
	State  DependencyState `json:"-"`
	Index  int             `json:"index,omitempty"`
	Detail string          `json:"detail,omitempty"`

	// Unmet is the one at Index among All.
	Unmet Dependency   `json:"-"`
	All   []Dependency `json:"-"`
}

// HasDependencies reports whether wl has any that this cluster must judge. A manager has judged those of its copies, and those
// of a later slice were met before the first one started.
func HasDependencies(wl *kueue.Workload) bool {
	return (wl.Annotations[AfterAnnotation] != "" || wl.Annotations[AfterAnyAnnotation] != "") && !FromManager(wl) && Predecessor(wl) == ""
}

// AwaitsJobs reports whether wl is kept out of its queue until other jobs have ended.
func AwaitsJobs(wl *kueue.Workload) bool {
	return HasDependencies(wl) && !HasQuota(wl) && !Is(wl, Finished) && VerdictOn(wl).State != DependencyMet
}

// VerdictOn returns the stored verdict. If there is none on the present annotations, wl waits for its first dependency.
func VerdictOn(wl *kueue.Workload) Verdict {
	digest := sha256.Sum256([]byte(wl.Annotations[AfterAnnotation] + ";" + wl.Annotations[AfterAnyAnnotation]))
	all, err := DependenciesIn(wl.Annotations)
	v := Verdict{For: fmt.Sprintf("%x", digest[:8]), State: DependencyWaiting}
	switch {
	case err != nil:
		return Verdict{State: DependencyUnreadable, Detail: err.Error()}
	case len(all) == 0:
		return Verdict{State: DependencyMet}
	}
	var stored Verdict
	if c := Condition(wl, DependenciesMet); c != nil && json.Unmarshal([]byte(c.Message), &stored) == nil && stored.For == v.For && uint(stored.Index) < uint(len(all)) {
		v = stored
		v.State = DependencyState(c.Reason)
	}
	v.All, v.Unmet = all, all[v.Index]
	return v
}

// SetVerdict stores a verdict.
func SetVerdict(wl *kueue.Workload, v Verdict, now time.Time) {
	message, _ := json.Marshal(v) // Strings and numbers always encode.
	SetCondition(wl, DependenciesMet, v.State == DependencyMet, string(v.State), string(message), now)
}
