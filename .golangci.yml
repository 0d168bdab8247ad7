version: "2"

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused; govet is CI's only run of go vet
  enable:
    - bodyclose
    - depguard
    - errorlint
    - forbidigo
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    errcheck:
      exclude-functions:
        # Nothing can be done about a failed write to a terminal or a failed close after reading.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (io.Closer).Close
        - (io.ReadCloser).Close
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-return
        - name: indent-error-flow
        - name: var-naming
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer|NewTicker|Tick)$|^context\.WithTimeout(Cause)?$
          msg: the core tells the time by the clock that it is given
    depguard: # the layers in docs/architecture.md
      rules:
        # These know nothing of jobs.
        base:
          files: ["**/internal/base/**", "**/internal/jsonx/**", "!$test"]
          deny:
            - pkg: github.com/cairn/cairn/failure
            - pkg: github.com/cairn/cairn/events
            - pkg: github.com/cairn/cairn/internal/graph
            - pkg: github.com/cairn/cairn/internal/wire
            - pkg: github.com/nats-io
            - pkg: github.com/redis
        # A graph knows nothing of how it is stored.
        graph:
          files: ["**/internal/graph/**", "**/failure/*.go", "**/events/*.go", "!$test"]
          deny:
            - pkg: github.com/cairn/cairn/internal/record
            - pkg: github.com/cairn/cairn/internal/typed
        # The core does no I/O of its own.
        pure:
          files: ["**/internal/graph/**", "**/internal/record/**", "**/internal/engine/**", "**/internal/typed/**", "**/internal/schedule/**", "!$test"]
          deny:
            - pkg: os$
            - pkg: net$
            - pkg: github.com/cairn/cairn/internal/sim
            - pkg: github.com/cairn/cairn/pipeline
        # Graphs and the engine know neither NATS nor Redis.
        no-servers:
          files: ["**/internal/graph/**", "**/internal/record/**", "**/internal/engine/**", "**/internal/typed/**", "**/internal/schedule/**", "**/internal/sim/**", "**/internal/graphtest/**", "**/failure/*.go", "**/events/*.go", "**/idempotency/*.go", "**/pipeline/*.go", "**/cairntest/*.go", "**/model/*.go", "!$test"]
          deny:
            - pkg: github.com/nats-io
            - pkg: github.com/redis
            - pkg: github.com/cairn/cairn/jobs
            - pkg: github.com/cairn/cairn/internal/wire
            - pkg: github.com/cairn/cairn/internal/store
            - pkg: github.com/cairn/cairn/internal/handover
            - pkg: github.com/cairn/cairn/internal/operator
        # Definitions, stores and operators do not depend on the runner.
        no-runner:
          files: ["**/internal/graph/**", "**/internal/record/**", "**/internal/typed/**", "**/internal/wire/**", "**/internal/store/**", "**/internal/handover/**", "**/internal/operator/**", "**/internal/serve/**", "**/internal/telemetry/**", "**/internal/graphfile/**", "**/internal/agent/**", "**/failure/*.go", "**/events/*.go", "**/jobs/*.go", "**/checkpoints/*.go", "**/deadletter/*.go", "**/schedules/*.go", "!$test"]
          deny:
            - pkg: github.com/cairn/cairn/internal/engine
            - pkg: github.com/cairn/cairn/internal/sim
            - pkg: github.com/cairn/cairn/pipeline
        # A producer needs only NATS.
        producer:
          files: ["**/internal/wire/**", "**/jobs/*.go", "!$test"]
          deny:
            - pkg: github.com/redis
            - pkg: github.com/cairn/cairn/internal/graph
            - pkg: github.com/cairn/cairn/internal/record
            - pkg: github.com/cairn/cairn/internal/store
        # The store knows only Redis.
        store:
          files: ["**/internal/store/**", "!$test"]
          deny:
            - pkg: github.com/nats-io
            - pkg: github.com/cairn/cairn/internal/handover
        # Operators build on hand-overs, and not the other way.
        below-operators:
          files: ["**/internal/wire/**", "**/internal/store/**", "**/internal/handover/**", "**/jobs/*.go", "!$test"]
          deny:
            - pkg: github.com/cairn/cairn/internal/operator
            - pkg: github.com/cairn/cairn/deadletter
            - pkg: github.com/cairn/cairn/checkpoints
            - pkg: github.com/cairn/cairn/schedules
        # Only a program imports the worker, embedded servers or test helpers.
        libraries:
          files: ["$all", "!**/cmd/**", "!**/examples/**", "!**/bench/**", "!**/internal/test/**", "!**/workertest/**", "!$test"]
          deny:
            - pkg: github.com/cairn/cairn/worker
            - pkg: github.com/cairn/cairn/internal/embedded
            - pkg: github.com/cairn/cairn/internal/test
        # They are slow to compile and large to link.
        model-sdks:
          files: ["$all", "!**/internal/agent/llm/**", "!$test"]
          deny:
            - pkg: github.com/openai
            - pkg: github.com/anthropics
  exclusions:
    rules:
      - linters: [forbidigo]
        path-except: ^internal/(graph|record|engine|typed|schedule)/
      - linters: [forbidigo]
        path: _test\.go$

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
