version: "2"

run:
  build-tags: [seams] # go vet sees the other half of internal/seam

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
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
        - (*net.UnixListener).Close
        - (*database/sql.DB).Close
        - (*database/sql.Rows).Close
        - (*github.com/gofrs/flock.Flock).Close
        - (*github.com/errand-run/errand/internal/ledger.Ledger).Close
        - os.Remove
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # Imports go one way: a package may use its own row of the table in
      # docs/architecture.md and the rows above it. Each rule allows no other
      # package of errand's, so a new package must be given its row. Tests are exempt.
      rules:
        records:
          files: ["${base-path}/task/**", "!$test"]
          list-mode: lax
          deny: &errand
            - pkg: github.com/errand-run/errand/
              desc: it lies in a lower row; declare a small interface and let gateway wire it
          allow:
            - github.com/errand-run/errand/task
        public:
          files: ["${base-path}/client/**", "!$test"]
          list-mode: lax
          deny: *errand
          allow:
            - github.com/errand-run/errand/task
            - github.com/errand-run/errand/client
        plumbing:
          files: ["${base-path}/internal/caplog/**", "${base-path}/internal/durable/**", "${base-path}/internal/pace/**", "${base-path}/internal/plain/**", "${base-path}/internal/proc/**", "${base-path}/internal/seam/**", "${base-path}/internal/secret/**", "${base-path}/internal/sessionkey/**", "!$test"]
          list-mode: lax
          deny: *errand
          allow:
            - github.com/errand-run/errand/task
            - github.com/errand-run/errand/client
            - github.com/errand-run/errand/internal/caplog
            - github.com/errand-run/errand/internal/durable
            - github.com/errand-run/errand/internal/pace
            - github.com/errand-run/errand/internal/plain
            - github.com/errand-run/errand/internal/proc
            - github.com/errand-run/errand/internal/seam
            - github.com/errand-run/errand/internal/secret
            - github.com/errand-run/errand/internal/sessionkey
        leaves:
          files: ["${base-path}/internal/acp/**", "${base-path}/internal/audit/**", "${base-path}/internal/browser/**", "${base-path}/internal/channel/**", "${base-path}/internal/config/**", "${base-path}/internal/flowfile/**", "${base-path}/internal/home/**", "${base-path}/internal/media/**", "${base-path}/internal/model/**", "${base-path}/internal/schedule/**", "!$test"]
          list-mode: lax
          deny: *errand
          allow:
            - github.com/errand-run/errand/task
            - github.com/errand-run/errand/client
            - github.com/errand-run/errand/internal/caplog
            - github.com/errand-run/errand/internal/durable
            - github.com/errand-run/errand/internal/pace
            - github.com/errand-run/errand/internal/plain
            - github.com/errand-run/errand/internal/proc
            - github.com/errand-run/errand/internal/seam
            - github.com/errand-run/errand/internal/secret
            - github.com/errand-run/errand/internal/sessionkey
            - github.com/errand-run/errand/internal/acp
            - github.com/errand-run/errand/internal/audit
            - github.com/errand-run/errand/internal/browser
            - github.com/errand-run/errand/internal/channel
            - github.com/errand-run/errand/internal/config
            - github.com/errand-run/errand/internal/flowfile
            - github.com/errand-run/errand/internal/home
            - github.com/errand-run/errand/internal/media
            - github.com/errand-run/errand/internal/model
            - github.com/errand-run/errand/internal/schedule
        words:
          files: ["${base-path}/internal/describe/**", "!$test"]
          list-mode: lax
          deny: *errand
          allow:
            - github.com/errand-run/errand/task
            - github.com/errand-run/errand/client
            - github.com/errand-run/errand/internal/caplog
            - github.com/errand-run/errand/internal/durable
            - github.com/errand-run/errand/internal/pace
            - github.com/errand-run/errand/internal/plain
            - github.com/errand-run/errand/internal/proc
            - github.com/errand-run/errand/internal/seam
            - github.com/errand-run/errand/internal/secret
            - github.com/errand-run/errand/internal/sessionkey
            - github.com/errand-run/errand/internal/acp
            - github.com/errand-run/errand/internal/audit
            - github.com/errand-run/errand/internal/browser
            - github.com/errand-run/errand/internal/channel
            - github.com/errand-run/errand/internal/config
            - github.com/errand-run/errand/internal/flowfile
            - github.com/errand-run/errand/internal/home
            - github.com/errand-run/errand/internal/media
            - github.com/errand-run/errand/internal/model
            - github.com/errand-run/errand/internal/schedule
            - github.com/errand-run/errand/internal/describe
        storage:
          files: ["${base-path}/internal/ledger/**", "${base-path}/internal/rundir/**", "${base-path}/internal/shim/**", "!$test"]
          list-mode: lax
          deny: *errand
          allow:
            - github.com/errand-run/errand/task
            - github.com/errand-run/errand/client
            - github.com/errand-run/errand/internal/caplog
            - github.com/errand-run/errand/internal/durable
            - github.com/errand-run/errand/internal/pace
            - github.com/errand-run/errand/internal/plain
            - github.com/errand-run/errand/internal/proc
            - github.com/errand-run/errand/internal/seam
            - github.com/errand-run/errand/internal/secret
            - github.com/errand-run/errand/internal/sessionkey
            - github.com/errand-run/errand/internal/acp
            - github.com/errand-run/errand/internal/audit
            - github.com/errand-run/errand/internal/browser
            - github.com/errand-run/errand/internal/channel
            - github.com/errand-run/errand/internal/config
            - github.com/errand-run/errand/internal/flowfile
            - github.com/errand-run/errand/internal/home
            - github.com/errand-run/errand/internal/media
            - github.com/errand-run/errand/internal/model
            - github.com/errand-run/errand/internal/schedule
            - github.com/errand-run/errand/internal/describe
            - github.com/errand-run/errand/internal/ledger
            - github.com/errand-run/errand/internal/rundir
            - github.com/errand-run/errand/internal/shim
        loops:
          files: ["${base-path}/internal/agent/**", "${base-path}/internal/delivery/**", "${base-path}/internal/engine/**", "${base-path}/internal/hub/**", "!$test"]
          list-mode: lax
          deny: *errand
          allow:
            - github.com/errand-run/errand/task
            - github.com/errand-run/errand/client
            - github.com/errand-run/errand/internal/caplog
            - github.com/errand-run/errand/internal/durable
            - github.com/errand-run/errand/internal/pace
            - github.com/errand-run/errand/internal/plain
            - github.com/errand-run/errand/internal/proc
            - github.com/errand-run/errand/internal/seam
            - github.com/errand-run/errand/internal/secret
            - github.com/errand-run/errand/internal/sessionkey
            - github.com/errand-run/errand/internal/acp
            - github.com/errand-run/errand/internal/audit
            - github.com/errand-run/errand/internal/browser
            - github.com/errand-run/errand/internal/channel
            - github.com/errand-run/errand/internal/config
            - github.com/errand-run/errand/internal/flowfile
            - github.com/errand-run/errand/internal/home
            - github.com/errand-run/errand/internal/media
            - github.com/errand-run/errand/internal/model
            - github.com/errand-run/errand/internal/schedule
            - github.com/errand-run/errand/internal/describe
            - github.com/errand-run/errand/internal/ledger
            - github.com/errand-run/errand/internal/rundir
            - github.com/errand-run/errand/internal/shim
            - github.com/errand-run/errand/internal/agent
            - github.com/errand-run/errand/internal/delivery
            - github.com/errand-run/errand/internal/engine
            - github.com/errand-run/errand/internal/hub
        runners:
          files: ["${base-path}/internal/cron/**", "${base-path}/internal/fleet/**", "${base-path}/internal/runner/**", "${base-path}/internal/session/**", "!$test"]
          list-mode: lax
          deny: *errand
          allow:
            - github.com/errand-run/errand/task
            - github.com/errand-run/errand/client
            - github.com/errand-run/errand/internal/caplog
            - github.com/errand-run/errand/internal/durable
            - github.com/errand-run/errand/internal/pace
            - github.com/errand-run/errand/internal/plain
            - github.com/errand-run/errand/internal/proc
            - github.com/errand-run/errand/internal/seam
            - github.com/errand-run/errand/internal/secret
            - github.com/errand-run/errand/internal/sessionkey
            - github.com/errand-run/errand/internal/acp
            - github.com/errand-run/errand/internal/audit
            - github.com/errand-run/errand/internal/browser
            - github.com/errand-run/errand/internal/channel
            - github.com/errand-run/errand/internal/config
            - github.com/errand-run/errand/internal/flowfile
            - github.com/errand-run/errand/internal/home
            - github.com/errand-run/errand/internal/media
            - github.com/errand-run/errand/internal/model
            - github.com/errand-run/errand/internal/schedule
            - github.com/errand-run/errand/internal/describe
            - github.com/errand-run/errand/internal/ledger
            - github.com/errand-run/errand/internal/rundir
            - github.com/errand-run/errand/internal/shim
            - github.com/errand-run/errand/internal/agent
            - github.com/errand-run/errand/internal/delivery
            - github.com/errand-run/errand/internal/engine
            - github.com/errand-run/errand/internal/hub
            - github.com/errand-run/errand/internal/cron
            - github.com/errand-run/errand/internal/fleet
            - github.com/errand-run/errand/internal/runner
            - github.com/errand-run/errand/internal/session
        service:
          files: ["${base-path}/internal/service/**", "!$test"]
          list-mode: lax
          deny: *errand
          allow:
            - github.com/errand-run/errand/task
            - github.com/errand-run/errand/client
            - github.com/errand-run/errand/internal/caplog
            - github.com/errand-run/errand/internal/durable
            - github.com/errand-run/errand/internal/pace
            - github.com/errand-run/errand/internal/plain
            - github.com/errand-run/errand/internal/proc
            - github.com/errand-run/errand/internal/seam
            - github.com/errand-run/errand/internal/secret
            - github.com/errand-run/errand/internal/sessionkey
            - github.com/errand-run/errand/internal/acp
            - github.com/errand-run/errand/internal/audit
            - github.com/errand-run/errand/internal/browser
            - github.com/errand-run/errand/internal/channel
            - github.com/errand-run/errand/internal/config
            - github.com/errand-run/errand/internal/flowfile
            - github.com/errand-run/errand/internal/home
            - github.com/errand-run/errand/internal/media
            - github.com/errand-run/errand/internal/model
            - github.com/errand-run/errand/internal/schedule
            - github.com/errand-run/errand/internal/describe
            - github.com/errand-run/errand/internal/ledger
            - github.com/errand-run/errand/internal/rundir
            - github.com/errand-run/errand/internal/shim
            - github.com/errand-run/errand/internal/agent
            - github.com/errand-run/errand/internal/delivery
            - github.com/errand-run/errand/internal/engine
            - github.com/errand-run/errand/internal/hub
            - github.com/errand-run/errand/internal/cron
            - github.com/errand-run/errand/internal/fleet
            - github.com/errand-run/errand/internal/runner
            - github.com/errand-run/errand/internal/session
            - github.com/errand-run/errand/internal/service
        doors:
          files: ["${base-path}/internal/mcp/**", "${base-path}/internal/metrics/**", "${base-path}/internal/openclaw/**", "${base-path}/internal/server/**", "${base-path}/internal/web/**", "!$test"]
          list-mode: lax
          deny: *errand
          allow:
            - github.com/errand-run/errand/task
            - github.com/errand-run/errand/client
            - github.com/errand-run/errand/internal/caplog
            - github.com/errand-run/errand/internal/durable
            - github.com/errand-run/errand/internal/pace
            - github.com/errand-run/errand/internal/plain
            - github.com/errand-run/errand/internal/proc
            - github.com/errand-run/errand/internal/seam
            - github.com/errand-run/errand/internal/secret
            - github.com/errand-run/errand/internal/sessionkey
            - github.com/errand-run/errand/internal/acp
            - github.com/errand-run/errand/internal/audit
            - github.com/errand-run/errand/internal/browser
            - github.com/errand-run/errand/internal/channel
            - github.com/errand-run/errand/internal/config
            - github.com/errand-run/errand/internal/flowfile
            - github.com/errand-run/errand/internal/home
            - github.com/errand-run/errand/internal/media
            - github.com/errand-run/errand/internal/model
            - github.com/errand-run/errand/internal/schedule
            - github.com/errand-run/errand/internal/describe
            - github.com/errand-run/errand/internal/ledger
            - github.com/errand-run/errand/internal/rundir
            - github.com/errand-run/errand/internal/shim
            - github.com/errand-run/errand/internal/agent
            - github.com/errand-run/errand/internal/delivery
            - github.com/errand-run/errand/internal/engine
            - github.com/errand-run/errand/internal/hub
            - github.com/errand-run/errand/internal/cron
            - github.com/errand-run/errand/internal/fleet
            - github.com/errand-run/errand/internal/runner
            - github.com/errand-run/errand/internal/session
            - github.com/errand-run/errand/internal/service
            - github.com/errand-run/errand/internal/mcp
            - github.com/errand-run/errand/internal/metrics
            - github.com/errand-run/errand/internal/openclaw
            - github.com/errand-run/errand/internal/server
            - github.com/errand-run/errand/internal/web
        gateway:
          files: ["${base-path}/internal/doctor/**", "${base-path}/internal/gateway/**", "!$test"]
          list-mode: lax
          deny: *errand
          allow:
            - github.com/errand-run/errand/task
            - github.com/errand-run/errand/client
            - github.com/errand-run/errand/internal/caplog
            - github.com/errand-run/errand/internal/durable
            - github.com/errand-run/errand/internal/pace
            - github.com/errand-run/errand/internal/plain
            - github.com/errand-run/errand/internal/proc
            - github.com/errand-run/errand/internal/seam
            - github.com/errand-run/errand/internal/secret
            - github.com/errand-run/errand/internal/sessionkey
            - github.com/errand-run/errand/internal/acp
            - github.com/errand-run/errand/internal/audit
            - github.com/errand-run/errand/internal/browser
            - github.com/errand-run/errand/internal/channel
            - github.com/errand-run/errand/internal/config
            - github.com/errand-run/errand/internal/flowfile
            - github.com/errand-run/errand/internal/home
            - github.com/errand-run/errand/internal/media
            - github.com/errand-run/errand/internal/model
            - github.com/errand-run/errand/internal/schedule
            - github.com/errand-run/errand/internal/describe
            - github.com/errand-run/errand/internal/ledger
            - github.com/errand-run/errand/internal/rundir
            - github.com/errand-run/errand/internal/shim
            - github.com/errand-run/errand/internal/agent
            - github.com/errand-run/errand/internal/delivery
            - github.com/errand-run/errand/internal/engine
            - github.com/errand-run/errand/internal/hub
            - github.com/errand-run/errand/internal/cron
            - github.com/errand-run/errand/internal/fleet
            - github.com/errand-run/errand/internal/runner
            - github.com/errand-run/errand/internal/session
            - github.com/errand-run/errand/internal/service
            - github.com/errand-run/errand/internal/mcp
            - github.com/errand-run/errand/internal/metrics
            - github.com/errand-run/errand/internal/openclaw
            - github.com/errand-run/errand/internal/server
            - github.com/errand-run/errand/internal/web
            - github.com/errand-run/errand/internal/doctor
            - github.com/errand-run/errand/internal/gateway
        cli:
          files: ["${base-path}/internal/cli/**", "${base-path}/cmd/**", "!$test"]
          list-mode: lax
          deny: *errand
          allow:
            - github.com/errand-run/errand/task
            - github.com/errand-run/errand/client
            - github.com/errand-run/errand/internal/caplog
            - github.com/errand-run/errand/internal/durable
            - github.com/errand-run/errand/internal/pace
            - github.com/errand-run/errand/internal/plain
            - github.com/errand-run/errand/internal/proc
            - github.com/errand-run/errand/internal/seam
            - github.com/errand-run/errand/internal/secret
            - github.com/errand-run/errand/internal/sessionkey
            - github.com/errand-run/errand/internal/acp
            - github.com/errand-run/errand/internal/audit
            - github.com/errand-run/errand/internal/browser
            - github.com/errand-run/errand/internal/channel
            - github.com/errand-run/errand/internal/config
            - github.com/errand-run/errand/internal/flowfile
            - github.com/errand-run/errand/internal/home
            - github.com/errand-run/errand/internal/media
            - github.com/errand-run/errand/internal/model
            - github.com/errand-run/errand/internal/schedule
            - github.com/errand-run/errand/internal/describe
            - github.com/errand-run/errand/internal/ledger
            - github.com/errand-run/errand/internal/rundir
            - github.com/errand-run/errand/internal/shim
            - github.com/errand-run/errand/internal/agent
            - github.com/errand-run/errand/internal/delivery
            - github.com/errand-run/errand/internal/engine
            - github.com/errand-run/errand/internal/hub
            - github.com/errand-run/errand/internal/cron
            - github.com/errand-run/errand/internal/fleet
            - github.com/errand-run/errand/internal/runner
            - github.com/errand-run/errand/internal/session
            - github.com/errand-run/errand/internal/service
            - github.com/errand-run/errand/internal/mcp
            - github.com/errand-run/errand/internal/metrics
            - github.com/errand-run/errand/internal/openclaw
            - github.com/errand-run/errand/internal/server
            - github.com/errand-run/errand/internal/web
            - github.com/errand-run/errand/internal/doctor
            - github.com/errand-run/errand/internal/gateway
            - github.com/errand-run/errand/internal/cli

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/errand-run/errand]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
