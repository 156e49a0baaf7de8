#!/usr/bin/env bash
# Runs a command in new mount, PID, UTS, IPC and network namespaces, in which a kubelet can do no harm: the network has
# no link to the outside, and the kernel's settings and the root file system are read-only. When the command ends, the
# kernel kills all that it started, and this script removes the pods' cgroups.
#
#   isolate.sh FOLDER IP_PROGRAM ADDRESS COMMAND...
#
# FOLDER stays writable, and the pods' cgroup has its name. The node gets ADDRESS.
set -euo pipefail

# inside is the first process of the namespaces.
inside() {
  set -euo pipefail
  local folder=$1 ip=$2 address=$3 path setting copy
  shift 3
  # These hide the machine's own sockets and state, and vanish with the namespace.
  for path in /run /var/lib /var/log; do
    mount --no-mtab -t tmpfs tmpfs $path
  done
  mount --bind "$folder" "$folder"
  mount -o remount,bind,ro /
  # A new sysfs shows this network's devices. The cgroups are carried over to it.
  mkdir /run/sys
  mount -t sysfs -o ro sysfs /run/sys
  mount --rbind /sys/fs/cgroup /run/sys/fs/cgroup
  mount --move /run/sys /sys

  echo node >/proc/sys/kernel/hostname
  # The settings under net belong to the namespace. The others are the machine's.
  mount --bind /proc/sys/net /proc/sys/net
  mount --rbind /proc/sys /proc/sys
  mount -o remount,bind,ro /proc/sys
  # The kubelet insists on these values, so it is shown copies that have them.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    path=/proc/sys/${setting%=*}
    [[ -e $path ]] || continue
    copy=$(mktemp -p /run)
    echo "${setting#*=}" >"$copy"
    mount --bind "$copy" "$path"
  done
  # unshare has cut every tie to the machine's mounts, so this shares them only with the containers.
  mount --make-rshared /

  "$ip" link set lo up
  # The bridge has no port. Its route gives packets for Services a way to kube-proxy's rules.
  "$ip" link add node0 type bridge
  "$ip" address add "$address/32" dev node0
  "$ip" link set node0 up
  "$ip" route add default dev node0

  # The shell stays as the first process, to collect the orphans that containerd leaves to it.
  "$@"
  exit
}

cgroups=()
remove_cgroups() {
  local cgroup
  for cgroup in "${cgroups[@]}"; do
    [[ ! -d $cgroup ]] || find "$cgroup" -depth -type d -delete
  done
}
trap remove_cgroups EXIT
while read -r _ hierarchy type _; do
  if [[ $type == cgroup* && $hierarchy == /sys/fs/cgroup* ]]; then
    cgroups+=("$hierarchy/${1##*/}")
    mkdir -p "${cgroups[-1]}"
  fi
done </proc/self/mounts

unshare --mount --propagation private --pid --uts --ipc --net --fork --kill-child --mount-proc \
  bash -c "$(declare -f inside); inside \"\$@\"" isolate.sh "$@"
