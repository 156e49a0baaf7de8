#!/usr/bin/env bash
# Writes everything that is derived from apis/: deep-copy functions, generated/ and the CRDs.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

module=$(go list -m)
api=$module/apis/kueue/v1beta2
# The generators warn about every documented alias of string, so only their errors are shown.
common=(--go-header-file hack/boilerplate.go.txt --stderrthreshold=ERROR --legacy_stderr_threshold_behavior=false)

# The output is moved into place at the end, so a failed run leaves the old files.
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

# run builds a tool that hack/tools/codegen pins, or takes it from Go's cache, and runs it here.
run() {
  "$(go -C hack/tools/codegen tool -n "$1")" "${@:2}"
}

run deepcopy-gen "${common[@]}" --output-file zz_generated.deepcopy.go "$api"
run client-gen "${common[@]}" --output-dir "$out/generated/clientset" --output-pkg "$module/generated/clientset" \
  --clientset-name versioned --fake-clientset=false --input-base "$module/apis" --input kueue/v1beta2
run lister-gen "${common[@]}" --output-dir "$out/generated/listers" --output-pkg "$module/generated/listers" "$api"
run informer-gen "${common[@]}" --output-dir "$out/generated/informers" --output-pkg "$module/generated/informers" \
  --versioned-clientset-package "$module/generated/clientset/versioned" --listers-package "$module/generated/listers" "$api"
run controller-gen crd paths="$api" output:crd:dir="$out/crds"

rm -rf generated manifests/base/crds/*_*.yaml
mv "$out/generated" generated
mv "$out"/crds/*.yaml manifests/base/crds/
