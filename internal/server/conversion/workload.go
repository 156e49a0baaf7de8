package conversion

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// maxSliceDomains is how many domains the schema lets one slice have.
	maxSliceDomains = 100000
	// maxDomainBytes limits the bytes of the domains that a Workload's slices expand to. A few bytes of slices can stand
	// for gigabytes, and the API server converts an object before it validates it.
	maxDomainBytes = 8 << 20
)

func priorityUp(fields object) object {
	group, _, _ := strings.Cut(jsondoc.At[string](fields, "priorityClassSource"), "/")
	name, kind := jsondoc.At[string](fields, "priorityClassName"), workload.PodPriorityClassKind
	if name == "" || group == "" {
		return object{}
	}
	if group == kueue.GroupName {
		kind = workload.WorkloadPriorityClassKind
	}
	return object{"priorityClassRef": object{"group": group, "kind": kind, "name": name}}
}

func priorityDown(fields object) object {
	ref := jsondoc.At[object](fields, "priorityClassRef")
	if ref == nil {
		return object{}
	}
	return object{"priorityClassName": jsondoc.At[string](ref, "name"), "priorityClassSource": jsondoc.At[string](ref, "group") + "/" + strings.ToLower(jsondoc.At[string](ref, "kind"))}
}

func eachPlacement(obj *unstructured.Unstructured, convert func(placement object) error) error {
	var size int64
	for _, assignment := range jsondoc.At[[]any](obj.Object, "status", "admission", "podSetAssignments") {
		if placement := jsondoc.At[object](assignment, "topologyAssignment"); placement != nil {
			size += expandedSize(jsondoc.At[[]any](placement, "slices"))
			if size > maxDomainBytes {
				return fmt.Errorf("the topologyAssignments would take more than %d MiB as domains of v1beta1", maxDomainBytes>>20)
			}
			if err := convert(placement); err != nil {
				return err
			}
		}
	}
	return nil
}

func placementUp(placement object) (err error) {
	domains, set := placement["domains"].([]any)
	delete(placement, "domains")
	if kept, has := placement["slices"].([]any); set && (!has || !reflect.DeepEqual(domainsOf(kept), domains)) {
		placement["slices"], err = slicesOf(domains, len(jsondoc.At[[]any](placement, "levels")))
	}
	return err
}

// placementDown leaves the slices beside the domains if they are not the ones that placementUp would make.
func placementDown(placement object) error {
	if stored, set := placement["slices"].([]any); set {
		domains := domainsOf(stored)
		placement["domains"] = domains
		if plain, _ := slicesOf(domains, 0); reflect.DeepEqual(plain, stored) {
			delete(placement, "slices")
		}
	}
	return nil
}

// expandedSize estimates the bytes of JSON that domainsOf would make by repeating what the slices state only once.
func expandedSize(stored []any) (size int64) {
	for _, slice := range stored {
		each := len(`{"values":[],"count":1},`)
		for _, level := range jsondoc.At[[]any](slice, "valuesPerLevel") {
			each += len(`"",`) + len(jsondoc.At[string](level, "universal")) +
				len(jsondoc.At[string](level, "individual", "prefix")) + len(jsondoc.At[string](level, "individual", "suffix"))
		}
		size += int64(each) * min(max(jsondoc.At[int64](slice, "domainCount"), 0), maxSliceDomains)
	}
	return size
}

func domainsOf(stored []any) []any {
	domains := []any{}
	for _, slice := range stored {
		for i := range int(min(jsondoc.At[int64](slice, "domainCount"), maxSliceDomains)) {
			values := []any{}
			for _, level := range jsondoc.At[[]any](slice, "valuesPerLevel") {
				value := jsondoc.At[string](level, "universal")
				if roots := jsondoc.At[[]any](level, "individual", "roots"); i < len(roots) {
					value = jsondoc.At[string](level, "individual", "prefix") + jsondoc.At[string](roots[i]) + jsondoc.At[string](level, "individual", "suffix")
				}
				values = append(values, value)
			}
			count := jsondoc.At[int64](slice, "podCounts", "universal")
			if counts := jsondoc.At[[]any](slice, "podCounts", "individual"); i < len(counts) {
				count = jsondoc.At[int64](counts[i])
			}
			domains = append(domains, object{"values": values, "count": count})
		}
	}
	return domains
}

// slicesOf returns uncompressed slices. levels is 0 if it is unknown, since the API server also converts partial objects.
func slicesOf(domains []any, levels int) ([]any, error) {
	if levels == 0 && len(domains) > 0 {
		levels = len(jsondoc.At[[]any](domains[0], "values"))
	}
	all := []any{}
	for chunk := range slices.Chunk(domains, maxSliceDomains) {
		var counts []any
		roots := make([][]any, levels)
		for _, domain := range chunk {
			values := jsondoc.At[[]any](domain, "values")
			if len(values) != levels {
				return nil, errors.New("each of topologyAssignment.domains must have one value for each of levels")
			}
			for level, value := range values {
				roots[level] = append(roots[level], value)
			}
			counts = append(counts, jsondoc.At[int64](domain, "count"))
		}
		perLevel := make([]any, levels)
		for level := range perLevel {
			perLevel[level] = object{"individual": object{"roots": roots[level]}}
		}
		all = append(all, object{"domainCount": int64(len(chunk)), "valuesPerLevel": perLevel, "podCounts": object{"individual": counts}})
	}
	return all, nil
}
