package conversion

import (
	"encoding/json"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/klog/v2"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// Path is where the CRDs expect the webhook.
const Path = "/convert"

// The API server sends one object at a time, and accepts none above 3 MiB.
const maxReviewBytes = 7 << 20

// review is a ConversionReview. Its own package would add all the types of a CRD to the operator.
type review struct {
	metav1.TypeMeta `json:",inline"`
	Request         *request  `json:"request,omitempty"`
	Response        *response `json:"response,omitempty"`
}

type request struct {
	UID     string                       `json:"uid"`
	Desired string                       `json:"desiredAPIVersion"`
	Objects []*unstructured.Unstructured `json:"objects"`
}

type response struct {
	UID     string                       `json:"uid"`
	Objects []*unstructured.Unstructured `json:"convertedObjects"`
	Result  metav1.Status                `json:"result"`
}

// Serve answers one ConversionReview.
func Serve(w http.ResponseWriter, r *http.Request) {
	var in review
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReviewBytes)).Decode(&in); err != nil || in.Request == nil {
		http.Error(w, fmt.Sprintf("the body is not a ConversionReview with a request, of at most %d bytes", maxReviewBytes), http.StatusBadRequest)
		return
	}
	out := &response{UID: in.Request.UID, Objects: in.Request.Objects, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, obj := range in.Request.Objects {
		if err := convertTo(in.Request.Desired, obj); err != nil {
			out.Objects, out.Result = nil, metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
			break
		}
	}
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(review{TypeMeta: in.TypeMeta, Response: out}); err != nil {
		klog.FromContext(r.Context()).V(2).Info("The API server did not take a conversion", "err", err)
	}
}

func convertTo(version string, obj *unstructured.Unstructured) error {
	if obj == nil {
		return fmt.Errorf("cannot convert null to %s", version)
	}
	switch from, current := obj.GetAPIVersion(), kueue.SchemeGroupVersion.String(); {
	case from == version:
		return nil
	case from == Old && version == current:
		return Up(obj)
	case from == current && version == Old:
		return Down(obj)
	default:
		return fmt.Errorf("cannot convert %s to %s", from, version)
	}
}
