version: "2"

run:
  timeout: 20m
  build-tags: [browser, node]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - unparam
  settings:
    # Who may import whom. Each rule checks direct imports, and the longest matching prefix decides.
    depguard:
      rules:
        # The engine and the Workload's vocabulary decide without I/O. jsondoc only handles decoded JSON.
        engine:
          list-mode: lax
          files: ["${config-path}/internal/engine/**", "!$test"]
          allow:
            - github.com/sluice/sluice/internal/engine
            - github.com/sluice/sluice/internal/kube/jsondoc
            - github.com/sluice/sluice/internal/ledger
            - github.com/sluice/sluice/internal/workload
          deny: &pure
            - {pkg: github.com/sluice/sluice/generated, desc: this package must stay free of clients}
            - {pkg: github.com/sluice/sluice/internal, desc: this package may import only the groups that .golangci.yml lists for it}
            - {pkg: k8s.io/client-go, desc: this package must stay free of clients}
        workload:
          list-mode: lax
          files: ["${config-path}/internal/workload/**", "!$test"]
          allow:
            - github.com/sluice/sluice/internal/kube/jsondoc
            - github.com/sluice/sluice/internal/workload
          deny: *pure
        ledger:
          list-mode: lax
          files: ["${config-path}/internal/ledger/**", "!$test"]
          allow:
            - github.com/sluice/sluice/internal/engine/quota
            - github.com/sluice/sluice/internal/kube/packed
            - github.com/sluice/sluice/internal/workload
          deny: *pure
        inventory:
          list-mode: lax
          files: ["${config-path}/internal/inventory/**", "!$test"]
          allow:
            - github.com/sluice/sluice/internal/engine/device
            - github.com/sluice/sluice/internal/engine/quota
          deny: *pure
        jsondoc:
          list-mode: lax
          files: ["${config-path}/internal/kube/jsondoc/**", "${config-path}/internal/kube/packed/**", "${config-path}/internal/spelling/**", "!$test"]
          deny: *pure
        jobkind:
          list-mode: lax
          files: ["${config-path}/internal/job/jobkind/**", "${config-path}/internal/job/builtin/**", "!$test"]
          allow:
            - github.com/sluice/sluice/internal/engine/cost
            - github.com/sluice/sluice/internal/job/jobkind
            - github.com/sluice/sluice/internal/kube/jsondoc
            - github.com/sluice/sluice/internal/kube/write # for the types that describe a patch
            - github.com/sluice/sluice/internal/spelling
            - github.com/sluice/sluice/internal/workload
          deny: *pure
        kube:
          list-mode: lax
          files: ["${config-path}/internal/kube/**", "!$test"]
          deny:
            - {pkg: github.com/sluice/sluice/internal/explain, desc: &below internal/kube lies below the other groups}
            - {pkg: github.com/sluice/sluice/internal/job, desc: *below}
            - {pkg: github.com/sluice/sluice/internal/server, desc: *below}
        job:
          list-mode: lax
          files: ["${config-path}/internal/job/**", "!$test"]
          deny:
            - {pkg: github.com/sluice/sluice/internal/explain, desc: internal/job lies below internal/explain}
            - {pkg: github.com/sluice/sluice/internal/server, desc: internal/job lies below internal/server}
        explain:
          list-mode: lax
          files: ["${config-path}/internal/explain/**", "!$test"]
          allow:
            - github.com/sluice/sluice/internal/server/auth # to ask what the caller of a QueueReview may see
          deny:
            - {pkg: github.com/sluice/sluice/internal/server, desc: internal/explain lies below internal/server}
        plugin:
          list-mode: lax
          files: [$all, "!$test", "!${config-path}/cmd/kubectl-sluice/**", "!${config-path}/internal/plugin/**", "!${config-path}/test/**"]
          deny:
            - {pkg: github.com/sluice/sluice/internal/plugin, desc: only kubectl-sluice and tests may import the plugin}
        controllers:
          list-mode: lax
          files: ["${config-path}/controllers/**", "${config-path}/internal/**"]
          deny:
            - {pkg: github.com/sluice/sluice/controllers, desc: "only cmd/sluice wires controllers: pass in a function or a small interface"}
        # The product's dependencies. There is no controller-runtime, Kueue or k8s.io/kubernetes among them, and no
        # third party's job types: those are read as JSON.
        product:
          list-mode: strict
          files:
            - ${config-path}/apis/**
            - ${config-path}/cmd/**
            - ${config-path}/controllers/**
            - ${config-path}/generated/**
            - ${config-path}/internal/**
            - "!$test"
          allow:
            - $gostd
            - github.com/sluice/sluice/
            - github.com/evanphx/json-patch
            - github.com/go-logr/logr
            - github.com/google/cel-go
            - github.com/prometheus/client_golang
            - github.com/prometheus/client_model
            - github.com/spf13/cobra
            - github.com/spf13/pflag
            - github.com/tidwall/gjson
            - go.yaml.in/yaml
            - golang.org/x/sync
            - golang.org/x/text
            - k8s.io/api/
            - k8s.io/apiextensions-apiserver
            - k8s.io/apimachinery
            - k8s.io/apiserver
            - k8s.io/cli-runtime
            - k8s.io/client-go
            - k8s.io/component-base
            - k8s.io/component-helpers
            - k8s.io/dynamic-resource-allocation
            - k8s.io/klog
            - k8s.io/utils
            - sigs.k8s.io/json
            - sigs.k8s.io/kustomize
            - sigs.k8s.io/yaml
    errcheck:
      # A program has nowhere to report that it cannot print.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
