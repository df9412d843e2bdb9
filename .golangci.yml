version: "2"

run:
  build-tags: [system]

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, durationcheck, errorlint, gocritic, intrange, misspell, nolintlint, revive, unconvert, usetesting, wastedassign]
  settings:
    # Imports point one way. Each layer may use only those above it in this list.
    depguard:
      rules:
        base:
          files: ["${base-path}/internal/base/**", "!$test"]
          deny:
            - pkg: github.com/uringmq/uringmq/internal/storage
            - pkg: github.com/uringmq/uringmq/segment
            - pkg: github.com/uringmq/uringmq/flush
            - pkg: github.com/uringmq/uringmq/queue
            - pkg: github.com/uringmq/uringmq/index
            - pkg: github.com/uringmq/uringmq/uring
            - pkg: github.com/uringmq/uringmq/engine
            - pkg: github.com/uringmq/uringmq/internal/broker
            - pkg: github.com/uringmq/uringmq/internal/frontend
            - pkg: github.com/uringmq/uringmq/internal/cluster
            - pkg: github.com/uringmq/uringmq/internal/node
            - pkg: github.com/uringmq/uringmq/internal/tools
            - pkg: github.com/uringmq/uringmq/benchmarks
        storage:
          files: ["${base-path}/internal/storage/**", "${base-path}/segment/**", "${base-path}/flush/**", "${base-path}/queue/**", "${base-path}/index/**", "${base-path}/uring/**", "${base-path}/engine/**", "!$test"]
          deny:
            - pkg: github.com/uringmq/uringmq/internal/broker
            - pkg: github.com/uringmq/uringmq/internal/frontend
            - pkg: github.com/uringmq/uringmq/internal/cluster
            - pkg: github.com/uringmq/uringmq/internal/node
            - pkg: github.com/uringmq/uringmq/internal/tools
            - pkg: github.com/uringmq/uringmq/benchmarks
        broker:
          files: ["${base-path}/internal/broker/**", "!$test"]
          deny:
            - pkg: github.com/uringmq/uringmq/internal/frontend
            - pkg: github.com/uringmq/uringmq/internal/cluster
            - pkg: github.com/uringmq/uringmq/internal/node
            - pkg: github.com/uringmq/uringmq/internal/tools
            - pkg: github.com/uringmq/uringmq/benchmarks
            - pkg: net$
              desc: the broker knows no socket
        frontend:
          # The metrics show the replicas' status.
          files: ["${base-path}/internal/frontend/**", "!$test", "!${base-path}/internal/frontend/http/metrics/**"]
          deny:
            - pkg: github.com/uringmq/uringmq/internal/cluster
            - pkg: github.com/uringmq/uringmq/internal/node
            - pkg: github.com/uringmq/uringmq/internal/tools
            - pkg: github.com/uringmq/uringmq/benchmarks
        cluster:
          files: ["${base-path}/internal/cluster/**", "!$test"]
          deny:
            - pkg: github.com/uringmq/uringmq/internal/node
            - pkg: github.com/uringmq/uringmq/internal/tools
            - pkg: github.com/uringmq/uringmq/benchmarks
        node:
          files: ["${base-path}/internal/node/**", "!$test"]
          deny:
            - pkg: github.com/uringmq/uringmq/internal/tools
            - pkg: github.com/uringmq/uringmq/benchmarks
    revive:
      rules:
        - name: error-strings
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: redefines-builtin-id
        - name: unused-parameter
        - name: var-naming

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
