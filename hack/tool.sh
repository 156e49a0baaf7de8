#!/usr/bin/env bash
# Prints the path of a program that the tests or the linter need, after putting
# it in a per-user cache if this version is not there yet.
#
#   hack/tool.sh etcd|kube-apiserver|kube-controller-manager|kube-scheduler|kubectl|jobset|lws|golangci-lint
#   hack/tool.sh helm|prometheus|promtool
#   hack/tool.sh kubelet|kube-proxy|containerd|ctr|runc|cni|busybox|ip|iptables
#
# The last line is for a real node, on Debian and its kin; cni is a folder of plugins.
#   hack/tool.sh release    A folder with the last release's programs and manifests.
#   hack/tool.sh kuberay|mpi-operator|training-operator|trainer|appwrapper|spark-operator
#   hack/tool.sh source CONTROLLER    The folder of its Go module, which has its manifests and samples.
#
# SLUICE_KUBERNETES  conda: the oldest supported Kubernetes, from conda-forge.
#                    source: the newest, built from hack/tools/kubernetes.
#                    Default: conda if micromamba, mamba or conda is on the PATH.
# SLUICE_CACHE       The cache. Default: ${XDG_CACHE_HOME:-~/.cache}/sluice.
set -euo pipefail

oldest_kubernetes=1.34.3
last_release=8a24f610936ea8d0e585584b57bd32a6e83e5927
tools=$(cd "$(dirname "${BASH_SOURCE[0]}")/tools" && pwd)
cache=${SLUICE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/sluice}
conda=$(command -v micromamba || command -v mamba || command -v conda || true)

say() { echo "$*" >&2; }
die() { say "hack/tool.sh: $*"; exit 1; }

# pinned TOOL MODULE prints the version of MODULE that hack/tools/TOOL requires.
pinned() {
  awk -v module="$2" '$1 == module && $2 ~ /^v/ { print substr($2, 2); exit }' "$tools/$1/go.mod"
}

# The installers below fill $work/bin.

from_conda() {
  [[ -n $conda ]] || die "SLUICE_KUBERNETES=conda needs micromamba, mamba or conda on the PATH"
  say "Installing $* from conda-forge. This happens once and takes about a minute."
  "$conda" create --yes --quiet --prefix "$work/env" --override-channels --channel conda-forge "$@"
  ln -s env/bin "$work/bin"
}

# Debian's packages are only unpacked, with lists of their own, so this needs no root and installs nothing.
# private_apt PROGRAM ARGUMENT... runs apt-get or apt-cache with those lists.
private_apt() {
  mkdir -p "$work/apt/lists/partial" "$work/apt/archives/partial"
  "$1" -qq -o "Dir::State::Lists=$work/apt/lists" -o "Dir::Cache=$work/apt" -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true "${@:2}"
}

unpack_downloads() {
  local package
  for package in "$work"/apt/archives/*.deb; do
    dpkg-deb --extract "$package" "$work"
  done
  rm -r "$work/apt"
}

# conda-forge has no promtool.
unpack_prometheus() {
  say "Unpacking the system's Prometheus package into the cache. This happens once."
  local packages=(prometheus)
  private_apt apt-get update
  # Newer releases have split it.
  [[ -z $(private_apt apt-cache search --names-only '^promtool$') ]] || packages+=(promtool)
  (cd "$work/apt/archives" && private_apt apt-get download "${packages[@]}")
  unpack_downloads
  ln -s usr/bin "$work/bin"
}

unpack_runtime() {
  say "Unpacking the system's containerd, runc, CNI plugins, busybox, iproute2 and iptables into the cache. This happens once."
  local packages=(containerd runc containernetworking-plugins busybox-static) linked=(iproute2 iptables) name xtables
  private_apt apt-get update
  # These two come with the libraries that the machine lacks. The others need none but those of apt itself.
  private_apt apt-get install --yes --download-only --reinstall --no-install-recommends "${linked[@]}" >/dev/null
  (cd "$work/apt/archives" && private_apt apt-get download "${packages[@]}")
  unpack_downloads
  # The packages have a bin of their own, or not, depending on the release.
  mkdir "$work/files"
  find "$work" -mindepth 1 -maxdepth 1 ! -name files -exec mv {} "$work/files" \;
  mkdir "$work/bin"
  for name in containerd containerd-shim-runc-v2 ctr runc busybox; do
    ln -sr "$(unpacked -type f -path "*bin/$name")" "$work/bin/$name"
  done
  ln -sr "$(unpacked -type d -path '*/lib/cni')" "$work/bin/cni"
  wrap ip "$(unpacked -type f -path '*bin/ip')"
  xtables=$(unpacked -type f -name xtables-nft-multi)
  for name in {iptables,ip6tables}{,-save,-restore}; do
    wrap "$name" "$xtables" "$name"
  done
}

# unpacked TEST... prints the first of the unpacked files that passes find's tests.
unpacked() {
  find "$work/files" "$@" -print -quit | grep . || die "the system's packages have no file with $*"
}

# wrap NAME PROGRAM [ARGUMENT] writes a script that runs an unpacked program with the unpacked libraries.
wrap() {
  local extensions libraries
  extensions=$(unpacked -type d -path '*/lib/*/xtables')
  libraries=$(find "$work/files" -name 'lib*.so.*' -printf '$files/%P\n' | sed 's|/[^/]*$||' | sort -u | paste -sd:)
  cat >"$work/bin/$1" <<END
#!/bin/sh
files=\${0%/*}/../files
LD_LIBRARY_PATH=$libraries XTABLES_LIBDIR=\$files${extensions#"$work/files"} exec "\$files${2#"$work/files"}" ${3:-} "\$@"
END
  chmod +x "$work/bin/$1"
}

build_etcd() {
  say "Building etcd $version. This happens once and takes about two minutes."
  go build -C "$tools/etcd" -o "$work/bin/etcd" go.etcd.io/etcd/server/v3
}

# build_kubernetes PROGRAM...
build_kubernetes() {
  say "Building $* of Kubernetes $version."
  say "This happens once, takes up to ten minutes on two cores and fills 4 GB of Go's build cache."
  [[ -n ${SLUICE_KUBERNETES:-} ]] || say "With micromamba on the PATH it is a short download."
  local major minor package flags=
  IFS=. read -r major minor _ <<<"$version"
  # Unstamped programs call themselves v0.0.0.
  for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
    flags+=" -X $package.gitVersion=v$version -X $package.gitMajor=$major -X $package.gitMinor=$minor"
  done
  go build -C "$tools/kubernetes" -ldflags "$flags" -o "$work/bin/" "${@/#/k8s.io/kubernetes/cmd/}"
}

# find_controller NAME sets the module and main package of another project's controller, and the folder of hack/tools that pins it.
# Those in "frameworks" share one version of Kubernetes' libraries, so that these are compiled once.
find_controller() {
  pins=frameworks main=
  case $1 in
    jobset) module=sigs.k8s.io/jobset pins=jobset ;;
    lws) module=sigs.k8s.io/lws pins=lws main=/cmd ;;
    kuberay) module=github.com/ray-project/kuberay/ray-operator ;;
    mpi-operator) module=github.com/kubeflow/mpi-operator main=/cmd/mpi-operator ;;
    training-operator) module=github.com/kubeflow/training-operator main=/cmd/training-operator.v1 ;;
    trainer) module=github.com/kubeflow/trainer/v2 main=/cmd/trainer-controller-manager ;;
    appwrapper) module=github.com/project-codeflare/appwrapper main=/cmd ;;
    spark-operator) module=github.com/kubeflow/spark-operator/v2 main=/cmd/operator ;;
    *) die "name one of the programs that are listed at the top of this script" ;;
  esac
}

controller_source() {
  go mod download -C "$tools/$pins" "$module"
  go list -C "$tools/$pins" -m -f '{{.Dir}}' "$module"
}

# The copy lacks the generated OpenAPI tables. No controller uses them, and they compile with only one release of k8s.io/api.
build_controller() {
  say "Building the $program controller $version. This happens once and takes up to three minutes."
  mkdir "$work/build"
  cp -R "$tools/$pins"/go.{mod,sum} "$work/build"
  cp -R "$(controller_source)" "$work/build/source"
  chmod -R u+w "$work/build"
  find "$work/build" -name zz_generated.openapi.go -delete
  go mod edit -C "$work/build" -replace "$module=./source"
  go build -C "$work/build" -o "$work/bin/$program" "$module$main"
  rm -r "$work/build"
}

build_module() {
  say "Building $1 $version. This happens once and takes five minutes or more on two cores."
  go build -C "$tools/$1" -o "$work/bin/" tool
}

# The flags are those with which the tests build today's operator, so both share the compiled dependencies.
build_release() {
  git -C "$tools" cat-file -e "$last_release^{commit}" 2>/dev/null ||
    die "this checkout's history lacks the released commit ${last_release:0:7}; in a shallow clone, run: git fetch --unshallow"
  say "Building the release ${last_release:0:7}. This happens once and takes about a minute."
  mkdir -p "$work/source" "$work/bin/release"
  git -C "$tools/../.." archive "$last_release" | tar -x -C "$work/source"
  go build -C "$work/source" -buildvcs=false -o "$work/bin/release/" ./cmd/...
  mv "$work/source/manifests" "$work/bin/release/"
  rm -r "$work/source"
}

# provide ENTRY INSTALLER... runs the installer unless the cache has ENTRY, and
# prints the program's path. An entry is a link, made last, to a finished
# folder, so nobody sees half of one. The lock only avoids doing the work twice.
provide() {
  local entry=$cache/$1 holder waited=
  shift
  lock=$entry.lock
  mkdir -p "$cache"
  [[ -d $entry || -w $cache ]] || die "cannot write to $cache; set SLUICE_CACHE to another folder"
  until [[ -d $entry ]]; do
    if ln -s $$ "$lock" 2>/dev/null; then
      work=
      trap 'rm -rf "$lock" "$work"' EXIT
      if [[ ! -d $entry ]]; then
        work=$(mktemp -d "$entry.XXXXXX")
        "$@" >&2
        ln -sfn "${work##*/}/bin" "$entry"
        work=
      fi
    elif holder=$(readlink "$lock") && ! kill -0 "$holder" 2>/dev/null; then
      rm -f "$lock"
    else
      [[ -n $waited ]] || say "Waiting for process $holder, which is getting ${entry##*/}."
      waited=yes
      sleep 1
    fi
  done
  echo "$entry/$program"
}

# provide_kubernetes ENTRY CONDA_PACKAGES PROGRAM... gets some of Kubernetes' programs in the way that SLUICE_KUBERNETES says.
provide_kubernetes() {
  local packages
  read -ra packages <<<"$2"
  case ${SLUICE_KUBERNETES:-${conda:+conda}} in
    conda)
      version=$oldest_kubernetes
      provide "$1-$version" from_conda "${packages[@]/%/=$version}"
      ;;
    source | "")
      version=$(pinned kubernetes k8s.io/kubernetes)
      provide "$1-$version" build_kubernetes "${@:3}"
      ;;
    *) die "SLUICE_KUBERNETES is \"$SLUICE_KUBERNETES\"; it must be conda or source" ;;
  esac
}

program=${1:-}
case $program in
  etcd)
    version=$(pinned etcd go.etcd.io/etcd/server/v3)
    provide "etcd-$version" build_etcd
    ;;
  kube-apiserver | kube-controller-manager | kube-scheduler | kubectl)
    provide_kubernetes kubernetes "kubernetes-server kubernetes-client" kube-apiserver kube-controller-manager kube-scheduler kubectl
    ;;
  kubelet | kube-proxy)
    provide_kubernetes kubernetes-node kubernetes-node kubelet kube-proxy
    ;;
  containerd | ctr | runc | cni | busybox | ip | iptables)
    [[ -f /etc/debian_version ]] || die "$program is unpacked from the system's packages, which takes Debian or one of its kin"
    provide runtime-debian unpack_runtime
    ;;
  golangci-lint)
    version=$(pinned golangci-lint github.com/golangci/golangci-lint/v2)
    if [[ -n $conda ]]; then
      provide "golangci-lint-$version" from_conda "golangci-lint=$version"
    else
      provide "golangci-lint-$version" build_module golangci-lint
    fi
    ;;
  helm)
    version=$(pinned helm helm.sh/helm/v4)
    if [[ -n $conda ]]; then
      provide "helm-$version" from_conda "kubernetes-helm=$version"
    else
      provide "helm-$version" build_module helm
    fi
    ;;
  prometheus | promtool)
    if [[ -f /etc/debian_version ]]; then
      provide prometheus-debian unpack_prometheus
    else
      version=$(pinned prometheus github.com/prometheus/prometheus)
      provide "prometheus-$version" build_module prometheus
    fi
    ;;
  release) provide "sluice-${last_release:0:7}" build_release ;;
  source)
    find_controller "${2:-}"
    controller_source
    ;;
  *)
    find_controller "$program"
    version=$(pinned "$pins" "$module")
    provide "$program-$version" build_controller
    ;;
esac
