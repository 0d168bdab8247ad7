version: "2"

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - depguard
    - errorlint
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
    depguard:
      rules:
        engine-knows-no-server:
          files: ["**/failure/*.go", "**/events/*.go", "**/idempotency/*.go", "**/pipeline/*.go", "**/internal/engine/*.go", "!$test"]
          deny:
            - {pkg: github.com/nats-io, desc: graphs and the engine know neither NATS nor Redis}
            - {pkg: github.com/redis, desc: graphs and the engine know neither NATS nor Redis}
        producers-need-only-nats:
          files: ["**/jobs/*.go", "**/internal/wire/*.go", "!$test"]
          deny:
            - {pkg: github.com/redis, desc: a producer needs only NATS}
            - {pkg: github.com/cairn/cairn/internal/engine, desc: imports point from worker towards failure}
        nothing-imports-the-worker:
          files: ["**/failure/*.go", "**/events/*.go", "**/model/*.go", "**/cairntest/*.go", "**/internal/deps/*.go", "**/internal/graphfile/**", "**/jobs/*.go", "**/idempotency/*.go", "**/pipeline/*.go", "**/deadletter/*.go", "**/internal/checkpoints/*.go", "**/internal/control/*.go", "**/internal/engine/*.go", "!$test"]
          deny:
            - {pkg: github.com/cairn/cairn/worker, desc: imports point from worker towards failure}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
