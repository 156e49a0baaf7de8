#!/usr/bin/env bash
# Run this once Sluice is uninstalled, in the cluster of kubectl's current context. It starts every waiting Job and pod at once,
# held ones too, and removes the finalizers that only the operator would. It can be repeated. See docs/install.md.
set -euo pipefail

each='{range .items[*]}{.metadata.namespace} {.metadata.name}{"\n"}{end}'
kubectl get jobs -A -l kueue.x-k8s.io/queue-name -o jsonpath="$each" | while read -r namespace name; do
  kubectl patch job "$name" -n "$namespace" -p '{"spec": {"suspend": false}}'
done

kubectl get pods -A -l kueue.x-k8s.io/managed=true -o jsonpath="$each" | while read -r namespace name; do
  kubectl patch pod "$name" -n "$namespace" -p '{
    "metadata": {"$deleteFromPrimitiveList/finalizers": ["kueue.x-k8s.io/managed"]},
    "spec": {"schedulingGates": [
      {"$patch": "delete", "name": "kueue.x-k8s.io/admission"}, {"$patch": "delete", "name": "kueue.x-k8s.io/topology"}]}}'
done

for kind in workloads.kueue.x-k8s.io clusterqueues.kueue.x-k8s.io resourceflavors.kueue.x-k8s.io admissionchecks.kueue.x-k8s.io \
  topologies.kueue.x-k8s.io usageledgers.sluice.dev; do
  kubectl get "$kind" -A -o go-template='{{range $o := .items}}{{range $i, $f := .metadata.finalizers}}
    {{- if eq $f "kueue.x-k8s.io/resource-in-use"}}{{println $i $o.metadata.name (or $o.metadata.namespace "")}}{{end}}{{end}}{{end}}' |
  while read -r index name namespace; do
    kubectl patch "$kind" "$name" -n "$namespace" --type json -p "[{\"op\": \"remove\", \"path\": \"/metadata/finalizers/$index\"}]"
  done
done
