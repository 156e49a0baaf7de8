package webhook

import (
	"bytes"
	"encoding/json"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
)

// fieldOwnersEntry matches the operator's own writes to jobs and pods that are kept by server-side apply.
//
// Whoever adds an item to a list such as tolerations becomes the owner of all of it, and the API server refuses the
// next apply as a conflict before it calls any webhook. A write cannot waive that, but its webhook can.
func fieldOwnersEntry(model entry, kinds []subject) entry {
	condition := fmt.Sprintf(`request.?options.?fieldManager.orValue("") == %q && oldObject.metadata.?managedFields.orValue([]).exists(`+
		`entry, entry.operation == "Apply" && !has(entry.subresource))`, write.FieldManager)
	resources := append(resourcesOf(kinds), corev1.SchemeGroupVersion.WithResource("pods"))
	return optionalEntry(model, "field-owners", disownPath, resources, []registrationv1.OperationType{registrationv1.Update}, condition)
}

// keepFieldOwners leaves every field with the owners that it had before one of the operator's writes.
func keepFieldOwners(request *admissionv1.AdmissionRequest) verdict {
	owners := jsondoc.Peek[json.RawMessage](request.OldObject.Raw, "metadata", "managedFields")
	if !bytes.HasPrefix(owners, []byte("[")) {
		return verdict{}
	}
	return verdict{ops: []write.Op{{Op: "add", Path: "/metadata/managedFields", Value: owners}}}
}
