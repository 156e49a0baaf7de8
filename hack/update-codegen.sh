#!/usr/bin/env bash
# Writes everything that is derived from apis/: deep-copy functions, generated/ and the CRDs.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

module=$(go list -m)
apis=("$module/apis/kueue/v1beta2" "$module/apis/sluice/v1alpha1")
# The generators warn about every documented alias of string, so only their errors are shown.
common=(--go-header-file hack/boilerplate.go.txt --stderrthreshold=ERROR --legacy_stderr_threshold_behavior=false)

# Clients and CRDs are moved into place at the end, so a failed run leaves the old ones.
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

go -C hack/tools/codegen build -buildvcs=false -o "$out/bin/" tool
PATH=$out/bin:$PATH

deepcopy-gen "${common[@]}" --output-file zz_generated.deepcopy.go "${apis[@]}"
client-gen "${common[@]}" --output-dir "$out/generated/clientset" --output-pkg "$module/generated/clientset" \
  --clientset-name versioned --fake-clientset=false --input-base "$module/apis" --input kueue/v1beta2,sluice/v1alpha1
lister-gen "${common[@]}" --output-dir "$out/generated/listers" --output-pkg "$module/generated/listers" "${apis[@]}"
informer-gen "${common[@]}" --output-dir "$out/generated/informers" --output-pkg "$module/generated/informers" \
  --versioned-clientset-package "$module/generated/clientset/versioned" --listers-package "$module/generated/listers" "${apis[@]}"
# Hours are a number, so that 0.5 needs no quotes.
controller-gen crd:allowDangerousTypes=true paths=./apis/... output:crd:dir="$out/crds"
tighten -workload-patch "$out/crd.yaml" "$out"/crds/*.yaml

rm -rf generated manifests/base/crds/*_*.yaml
mv "$out/generated" generated
mv "$out"/crds/*.yaml manifests/base/crds/
mv "$out/crd.yaml" manifests/v1beta1-workloads/
