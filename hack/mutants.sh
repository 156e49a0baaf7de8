#!/usr/bin/env bash
# Plants bugs in the operator, one at a time, and fails unless the fault runs report each one.
# The tree stays as it is: go build reads the changed file from an overlay. Arguments choose mutants by name.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
work=$(mktemp -d)
chosen=" $* "
missed=0

# mutant NAME FILE OLD NEW TEST FINDING replaces the text OLD, and expects the checks of TEST to say FINDING.
mutant() {
  local name=$1 file=$2 old=$3 new=$4 test=$5 finding=$6 source log=$work/$1.log
  [[ $chosen == "  " || $chosen == *" $name "* ]] || return 0
  source=$(<"$file")
  if [[ $source != *"$old"* ]]; then
    echo "$name: $file no longer has the text: $old"
    missed=1
    return
  fi
  printf '%s\n' "${source%%"$old"*}$new${source#*"$old"}" >"$work/$name.go"
  printf '{"Replace": {"%s": "%s"}}' "$PWD/$file" "$work/$name.go" >"$work/$name.json"
  go build -overlay="$work/$name.json" "./${file%/*}"
  if ! GOFLAGS="${GOFLAGS:-} -overlay=$work/$name.json" go test ./test/faults -count=1 -run="$test" >"$log" 2>&1 &&
    grep -q "$finding" "$log"; then
    echo "$name: caught: $(grep -m 1 -o "\(over quota: \)\?at version .*" "$log")"
  else
    echo "$name: NOT CAUGHT, see $log"
    missed=1
  fi
}

# An admission whose reply is lost gives its quota back, although it was stored.
mutant doubt controllers/admission/commit.go \
  'case write.Refused(err) && !d.inDoubt:' 'case write.Refused(err) || !d.inDoubt:' TestWritesInDoubt 'over quota\|live pods overran'

# Events are emitted for a write that failed.
mutant boast internal/kube/write/writer.go \
  $'if changed {\n\t\tfor _, effect' $'if changed || err != nil {\n\t\tfor _, effect' TestWritesInDoubt 'without its write'

# A write to a Workload is not conditional on the version that was read.
mutant blind internal/kube/write/patch.go \
  '{"metadata":{"resourceVersion":%q}}' '{"metadata":{%.0s}}' TestWritesThatAreOvertaken 'lost the foreign'

# An evicted Job's quota is released before the Job has stopped.
mutant hasty controllers/jobs/decide.go \
  'case workload.Leaving(wl) && !job.Stopped():' 'case workload.Leaving(wl) && !job.Suspended:' TestKillAtEveryWriteOfAPreemption 'gave up its quota'

# The engine is shown no live pods, so quota is free as soon as no Workload has it.
mutant early controllers/admission/pods.go \
  'pod != nil && pod.Live(s.clock.Now())' 'pod != nil && pod.Live(s.clock.Now()) && false' TestKillAtEveryWriteWhileAPodOutlivesItsWorkload 'live pods overran'

# A job is taken to have no pods because the cache shows none yet.
mutant stale internal/kube/livepods/confirm.go \
  'if !workload.HasQuota(wl) ||' 'if true || !workload.HasQuota(wl) ||' TestAJobStopsSlowlyBehindAStalledWatchOfPods 'live pods overran'

((missed)) || rm -r "$work"
exit "$missed"
