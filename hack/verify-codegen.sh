#!/usr/bin/env bash
# Fails if hack/update-codegen.sh would change anything. It works on a copy, so the checkout is left alone.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT

mkdir -p "$copy/hack/tools" "$copy/manifests/base"
cp -R go.mod go.sum apis "$copy"
cp hack/update-codegen.sh hack/boilerplate.go.txt "$copy/hack"
cp -R hack/tools/codegen "$copy/hack/tools"
cp -R manifests/base/crds "$copy/manifests/base"
cp -R manifests/v1beta1-workloads "$copy/manifests"
"$copy/hack/update-codegen.sh"

stale=
for folder in apis generated manifests/base/crds manifests/v1beta1-workloads; do
  diff -ru "$folder" "$copy/$folder" || stale=yes
done
if [[ -n $stale ]]; then
  echo "Generated files are out of date. Run hack/update-codegen.sh." >&2
  exit 1
fi
