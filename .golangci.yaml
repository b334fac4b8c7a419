version: "2"

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - lll
    - misspell
    - nilnesserr
    - noctx
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  exclusions:
    rules:
      # A struct tag cannot be wrapped.
      - linters: [lll]
        source: '`(json|toml|query|header|path):".*"`'
      # Its checks, such as Same and Got, stand on most lines of the tests that use it.
      - linters: [revive]
        text: dot-imports
        source: internal/testkit/ledgertest
  settings:
    errcheck:
      exclude-functions:
        # Writes to a terminal or a buffer, and closes that cannot lose data.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (*os.File).Close
        - (*os.Root).Close
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (net.PacketConn).Close
        - (*net.UnixListener).Close
        - (*database/sql.DB).Close
        - (*database/sql.Rows).Close
        - (*github.com/gofrs/flock.Flock).Close
        - (*github.com/errand-run/errand/internal/sqldb.DB).Close
        - os.Remove
        - os.RemoveAll
    lll:
      line-length: 120
      tab-width: 4
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # Imports go one way: a package may use its own layer in docs/architecture.md and
      # the layers under it. Tests are exempt.
      rules:
        public:
          files:
            - "${base-path}/task/**"
            - "${base-path}/client/**"
            - "!$test"
          list-mode: lax
          deny: &errand
            - pkg: github.com/errand-run/errand/
              desc: it is in a higher layer; declare a small interface and let gateway wire it
          allow:
            - github.com/errand-run/errand/task
            - github.com/errand-run/errand/client
        util:
          files:
            - "${base-path}/internal/util/**"
            - "!$test"
          list-mode: lax
          deny: *errand
          allow:
            - github.com/errand-run/errand/task
            - github.com/errand-run/errand/client
            - github.com/errand-run/errand/internal/util
        formats:
          files:
            - "${base-path}/internal/audit/**"
            - "${base-path}/internal/config/**"
            - "${base-path}/internal/describe/**"
            - "${base-path}/internal/external/**"
            - "${base-path}/internal/sandbox/**"
            - "${base-path}/internal/cron/schedule/**"
            - "${base-path}/internal/flow/flowfile/**"
            - "${base-path}/internal/worktree/checkout/**"
            - "!$test"
          list-mode: lax
          deny: *errand
          allow:
            - github.com/errand-run/errand/task
            - github.com/errand-run/errand/client
            - github.com/errand-run/errand/internal/util
            - github.com/errand-run/errand/internal/audit
            - github.com/errand-run/errand/internal/config
            - github.com/errand-run/errand/internal/describe
            - github.com/errand-run/errand/internal/external
            - github.com/errand-run/errand/internal/sandbox
            - github.com/errand-run/errand/internal/cron/schedule
            - github.com/errand-run/errand/internal/flow/flowfile
            - github.com/errand-run/errand/internal/worktree/checkout
        storage:
          files:
            - "${base-path}/internal/sqldb/**"
            - "${base-path}/internal/ledger/**"
            - "${base-path}/internal/shim/**"
            - "!$test"
          list-mode: lax
          deny: *errand
          allow:
            - github.com/errand-run/errand/task
            - github.com/errand-run/errand/client
            - github.com/errand-run/errand/internal/util
            - github.com/errand-run/errand/internal/audit
            - github.com/errand-run/errand/internal/config
            - github.com/errand-run/errand/internal/describe
            - github.com/errand-run/errand/internal/external
            - github.com/errand-run/errand/internal/sandbox
            - github.com/errand-run/errand/internal/cron/schedule
            - github.com/errand-run/errand/internal/flow/flowfile
            - github.com/errand-run/errand/internal/worktree/checkout
            - github.com/errand-run/errand/internal/sqldb
            - github.com/errand-run/errand/internal/ledger
            - github.com/errand-run/errand/internal/shim
        features:
          files:
            - "${base-path}/internal/admission/**"
            - "${base-path}/internal/agent/**"
            - "${base-path}/internal/batch/**"
            - "${base-path}/internal/cron/**"
            - "${base-path}/internal/delivery/**"
            - "${base-path}/internal/digest/**"
            - "${base-path}/internal/engine/**"
            - "${base-path}/internal/fleet/**"
            - "${base-path}/internal/flow/**"
            - "${base-path}/internal/followup/**"
            - "${base-path}/internal/runner/**"
            - "${base-path}/internal/session/**"
            - "${base-path}/internal/worktree/**"
            - "!$test"
          list-mode: lax
          deny:
            - pkg: github.com/errand-run/errand/internal/service
            - pkg: github.com/errand-run/errand/internal/door
            - pkg: github.com/errand-run/errand/internal/gateway
        service:
          files:
            - "${base-path}/internal/service/**"
            - "!$test"
          list-mode: lax
          deny:
            - pkg: github.com/errand-run/errand/internal/door
            - pkg: github.com/errand-run/errand/internal/gateway
        doors:
          files:
            - "${base-path}/internal/door/**"
            - "!${base-path}/internal/door/cli/**"
            - "!${base-path}/internal/door/reference/**"
            - "!$test"
          list-mode: lax
          deny:
            - pkg: github.com/errand-run/errand/internal/gateway
            - pkg: github.com/errand-run/errand/internal/door/cli
        gateway:
          files:
            - "${base-path}/internal/gateway/**"
            - "!$test"
          list-mode: lax
          deny:
            - pkg: github.com/errand-run/errand/internal/door/cli

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/errand-run/errand]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
