version: "2"

run:
  timeout: 30m

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]

linters:
  default: standard
  enable: [depguard, errorlint, misspell, nolintlint, unconvert]
  disable: [govet] # go vet runs by itself
  settings:
    errcheck:
      # Printing to a terminal or a buffer.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    errorlint:
      errorf: false
      asserts: false
    depguard:
      # The import rules of docs/architecture.md.
      rules:
        everywhere:
          deny:
            - {pkg: k8s.io/kubernetes, desc: Coracle's behaviour is its own}
        only-cluster-wires:
          files: ["**/internal/**", "!**/internal/cluster/**", "!**/internal/cli/**"]
          allow: [github.com/coracle/coracle/internal/cluster/spec]
          list-mode: lax
          deny:
            - {pkg: github.com/coracle/coracle/internal/cluster, desc: only cluster wires parts together}
            - {pkg: github.com/coracle/coracle/internal/cli, desc: only main runs the command line}
        clients-of-the-api:
          files: ["**/internal/controller/**", "**/internal/scheduler/**", "**/internal/agent/**", "**/internal/network/**", "**/internal/runtime/**"]
          deny:
            - {pkg: github.com/coracle/coracle/internal/api, desc: know the API only through client-go}
        api:
          files: ["**/internal/api/**"]
          deny:
            - {pkg: github.com/coracle/coracle/internal/controller, desc: data flows from the API to its clients}
            - {pkg: github.com/coracle/coracle/internal/scheduler, desc: data flows from the API to its clients}
            - {pkg: github.com/coracle/coracle/internal/agent, desc: data flows from the API to its clients}
        control-plane:
          files: ["**/internal/controller/**", "**/internal/scheduler/**"]
          deny:
            - {pkg: github.com/coracle/coracle/internal/agent, desc: reach nodes through the API}
            - {pkg: github.com/coracle/coracle/internal/runtime, desc: only the agent drives the runtime}
        below-the-agent:
          files: ["**/internal/runtime/**", "**/internal/network/**"]
          deny:
            - {pkg: github.com/coracle/coracle/internal/agent, desc: the agent drives the runtime and the network}
            - {pkg: github.com/coracle/coracle/internal/scheduler, desc: reach the scheduler through the API}
        early:
          files: ["**/internal/cluster/early/**", "**/internal/cluster/supervisor/**", "**/internal/cluster/nodeboot/**", "**/internal/cluster/control/**",
            "**/internal/cluster/spec/**", "**/internal/runtime/keeper/**", "**/internal/network/fabric/**", "!$test"]
          deny:
            - {pkg: k8s.io, desc: this runs before the Kubernetes packages load}
  exclusions:
    rules:
      - {linters: [errcheck], source: '^\s*defer .*\.Close\(\)'}
      # The API server keeps its own system objects with the shared loop, which is no controller.
      - {linters: [depguard], path: ^internal/api/, source: 'coracle/internal/controller"'}
      # The controller that makes the node-config ConfigMaps shares their format with the agent that reads them.
      - {linters: [depguard], path: ^internal/controller/nodeconfig/, source: 'coracle/internal/agent/settings"'}
