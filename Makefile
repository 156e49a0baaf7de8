# Go and make are all that these need. hack/tool.sh gets the other programs.

# Each package of integration tests runs a control plane, which keeps half a core busy.
PACKAGES_AT_ONCE ?= 3

.PHONY: help demo demo-multicluster up build test bench soak mutants lint generate verify bin/demo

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

# The programs come first: go test would hide what the script says, and time out on a long build.
test: ## Run the unit, property and integration tests
	@hack/tool.sh etcd >/dev/null
	@hack/tool.sh kube-apiserver >/dev/null
	@hack/tool.sh jobset >/dev/null
	@hack/tool.sh lws >/dev/null
	go build ./...
	go test -p $(PACKAGES_AT_ONCE) -timeout 20m ./...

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

lint: ## Run go vet and golangci-lint
	go vet ./...
	linter=$$(hack/tool.sh golangci-lint) && "$$linter" run --allow-serial-runners ./...

generate: ## Write the clients and CRDs again after a change to apis/
	hack/update-codegen.sh

verify: ## Check that generated files and go.mod are current
	hack/verify-codegen.sh
	go mod tidy -diff

bin/demo:
	@echo "Building the demo (a few minutes the first time)."
	@go build -o $@ ./test/demo
