# Go and make are all that these need. hack/tool.sh gets the other programs.

# Each package of integration tests runs a control plane, which keeps a third of a core busy and takes about 1 GB.
PACKAGES_AT_ONCE ?= 4
# These take longest, in this order. They start first, so that no core is idle while the last of them ends.
SLOW_TESTS = faults bench $(addprefix integration/,multicluster install elastic operator jobs lifecycle pods admission topology customkinds kinds readiness migrate recovery devices guides)

.PHONY: help demo demo-multicluster up build dist push test test-gangs test-packages test-upgrade test-frameworks test-node test-browser bench soak mutants lint generate verify bin/demo

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: bin/demo ## Watch Jobs wait, start and finish on a local control plane
	@bin/demo

demo-multicluster: bin/demo ## Watch a Job spill over to a second cluster
	@bin/demo -multicluster

up: bin/demo ## Keep a local control plane running, with Sluice on it
	@bin/demo -up

build: ## Build the programs into bin/
	go build -o bin/ ./cmd/...

# The variables of dist and push. IMAGE is the image's name without a tag, and VERSION is its tag.
IMAGE = sluice
VERSION = $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo v0.0.0-g$$(git describe --always --dirty --exclude '*' 2>/dev/null || echo none))
# Each platform takes a few minutes to build the first time. The image is for those of Linux.
PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
# Where you will serve the archives, for a krew index of your own.
URL =
# The output folder, which is replaced. Its checksums.txt is for sha256sum -c.
DIST = dist
# Asked once, since the checkout may change during a build.
VERSION := $(VERSION)

dist: ## Build the archives, image, manifests and chart into dist/
	go run ./hack/packaging dist -image='$(IMAGE)' -version='$(VERSION)' -url='$(URL)' -out='$(DIST)' $(PLATFORMS)

push: ## Run make dist, and push the image; set IMAGE=REGISTRY/sluice
	$(if $(findstring /,$(IMAGE)),,$(error Name your registry: make push IMAGE=registry.example.com/sluice))
	@$(MAKE) --no-print-directory dist VERSION='$(VERSION)'
	@layout=$$(mktemp -d) && trap 'rm -r "$$layout"' EXIT && tar -xf '$(DIST)/image.tar' -C "$$layout" && \
	  go -C hack/tools/image tool crane push "$$layout" '$(IMAGE):$(VERSION)'

# The programs come first: go test would hide what the script says, and time out on a long build.
# "go run" links the operator once for all clusters. With several clusters to a core, more threads for each only cost time.
test: export SLUICE_CLUSTER_ENV ?= GOGC=200 GOMAXPROCS=1
test: ## Run the unit, property and integration tests
	@hack/tool.sh etcd >/dev/null
	@hack/tool.sh kube-apiserver >/dev/null
	@hack/tool.sh jobset >/dev/null
	@hack/tool.sh lws >/dev/null
	go build ./...
	go run ./cmd/sluice --version
	GOGC=200 go test -vet=off -p $(PACKAGES_AT_ONCE) -timeout 40m \
	  $$(go list $(addprefix ./test/,$(SLOW_TESTS)) ./test/... ./... | grep -v -e /test/packages -e /test/upgrade -e /test/frameworks -e /test/integration/gangs)

test-gangs: export SLUICE_CLUSTER_ENV ?= GOGC=200 GOMAXPROCS=1
test-gangs: ## Test Kubernetes' own gangs, on the newest Kubernetes
	@for tool in etcd kube-apiserver; do SLUICE_KUBERNETES=source hack/tool.sh $$tool >/dev/null || exit; done
	go run ./cmd/sluice --version
	go test -vet=off -count=1 -timeout 20m ./test/integration/gangs

test-packages: ## Install from the image, the chart and a clone, and try the monitoring
	@for tool in etcd kubectl helm prometheus; do hack/tool.sh $$tool >/dev/null || exit; done
	go test -count=1 -timeout 30m ./test/packages

test-upgrade: ## Let today's build take over from the last release while jobs run
	@for tool in release etcd kubectl jobset; do hack/tool.sh $$tool >/dev/null || exit; done
	go test -count=1 -timeout 30m ./test/upgrade

# Each is a folder of test/frameworks. A package runs two control planes, and gets its controllers when it starts.
PROJECTS ?= $(filter-out conformance,$(notdir $(wildcard test/frameworks/*)))

test-frameworks: export SLUICE_CLUSTER_ENV ?= GOGC=200 GOMAXPROCS=1
test-frameworks: ## Run every kind of job with its own controller; needs Linux; PROJECTS=ray chooses
	@for tool in etcd kubectl; do hack/tool.sh $$tool >/dev/null || exit; done
	go run ./cmd/sluice --version
	go test -vet=off -count=1 -p 2 -timeout 30m $(addprefix ./test/frameworks/,$(PROJECTS))

test-node: ## Run the image and real containers on a real kubelet; needs Linux and root
	go test -v -count=1 -timeout 45m -tags node ./test/node

test-browser: ## Test the dashboard in Chromium, and save pictures of it in bin/screenshots
	@hack/tool.sh etcd >/dev/null
	@hack/tool.sh kube-apiserver >/dev/null
	go test -v -tags browser ./internal/plugin/dashboard ./test/browser -screenshots="$(CURDIR)/bin/screenshots"

SEED ?= $(shell date +%s)
JOBS ?= 10000
FAULTS ?= 1000

bench: ## Measure Sluice, and a peer beside it; ARGS=-h lists the flags
	@go build -o bin/bench ./test/bench
	@bin/bench $(ARGS)

soak: ## Run 10,000 jobs through at least 1,000 random faults
	go test ./test/faults -v -count=1 -timeout=1h -run=TestRandomLoad -seed=$(SEED) -jobs=$(JOBS) -faults=$(FAULTS) -podless=0.85

mutants: ## Plant bugs in the operator, and see the fault runs catch each
	hack/mutants.sh

# The linter's cache names files by their full path, so checkouts that share one get each other's findings.
lint: ## Run go vet and golangci-lint
	go vet -tags browser,node ./...
	linter=$$(hack/tool.sh golangci-lint) && GOLANGCI_LINT_CACHE="$(CURDIR)/bin/.lint-cache" "$$linter" run --allow-serial-runners ./...

generate: ## Write the clients, CRDs and chart again after a change to apis/ or manifests/
	hack/update-codegen.sh
	go run ./hack/packaging chart

verify: ## Check that generated files and go.mod are current
	hack/verify-codegen.sh
	go run ./hack/packaging verify-chart
	go mod tidy -diff

bin/demo:
	@echo "Building the demo (a few minutes the first time)."
	@go build -o $@ ./test/demo
