# Where the linter, templ, the real agent and pueue are installed.
TOOLS ?= $(HOME)/.cache/errand-ci
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
# What make dist builds for, and where it puts the packages.
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist
# With GO_BUILD='go build', a trial run reuses what the tests have compiled.
GO_BUILD ?= CGO_ENABLED=0 go build -trimpath
# For make torture and make flat.
SEED ?= 1
KILLS ?= 1000
TASKS ?= 100000
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || date +%s)

LDFLAGS = -s -w -X main.version=$(VERSION)
GOLANGCI_LINT := $(TOOLS)/golangci-lint-2.12.2/bin/golangci-lint
# The linter's cache names files by their full paths, so each checkout needs its own. With
# a shared one, it reports what the first checkout's nolint comments and generated files excuse.
export GOLANGCI_LINT_CACHE := $(TOOLS)/lint-cache$(CURDIR)
TEMPL := $(TOOLS)/templ-0.3.1118/templ
PUEUE := $(TOOLS)/pueue/bin
NODE := $(TOOLS)/node24/bin
OPENCLAW := $(TOOLS)/openclaw/node_modules/openclaw/openclaw.mjs

.PHONY: build dist generate tools test race lint lint-one fuzz torture flat bench ci clean

build: ## the static binary, as bin/errand
	$(GO_BUILD) -ldflags "$(LDFLAGS)" -o bin/errand ./cmd/errand

dist: ## archives, Debian packages and checksums for each of TARGETS, in DIST
	@bin=$$(mktemp -d) && trap 'rm -rf "$$bin"' EXIT && \
	for target in $(TARGETS); do \
		echo "building $$target" && \
		GOOS=$${target%/*} GOARCH=$${target#*/} $(GO_BUILD) -ldflags "$(LDFLAGS)" -o "$$bin/$$target/errand" ./cmd/errand || exit 1; \
	done && \
	go run ./packaging -version "$(VERSION)" -date $(SOURCE_DATE_EPOCH) -bin "$$bin" -out "$(DIST)" $(TARGETS)

tools: $(GOLANGCI_LINT) $(TEMPL) ## what lint needs

generate: $(TEMPL) ## the Go files of the Control UI's templates, and docs/reference
	$(TEMPL) generate -path internal/door/web
	go run ./internal/door/reference

test: ## the tests that this machine can run
	go test ./...

# SQLite, which is C turned into Go, is left uninstrumented, or the tests would take hours. Its
# driver must not be: the linker would pick that copy of sync.Map, and report races that are none.
RACE_FLAGS = -gcflags=modernc.org/...=-d=checkptr=0 '-gcflags=modernc.org/sqlite/lib=-race=false -d=checkptr=0'

race: ## the tests, and the binaries that they drive, under the race detector
	CGO_ENABLED=1 GOFLAGS="$$(go env GOFLAGS) $(RACE_FLAGS)" go test -race -timeout 30m ./...

lint: tools ## vet, lint, and check that generated files are current and that the process code builds for macOS
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && cp internal/door/web/*.templ "$$fresh" && \
	$(TEMPL) generate -log-level error -path "$$fresh" && cd internal/door/web && \
	for file in *_templ.go $$(cd "$$fresh" && echo *_templ.go); do \
		cmp -s "$$file" "$$fresh/$$file" || { echo "internal/door/web/$$file is stale; run make generate"; exit 1; }; \
	done
	go vet ./...
	$(GOLANGCI_LINT) run ./...
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build ./internal/util/proc ./internal/shim ./internal/config/home

lint-one: $(GOLANGCI_LINT) ## lint only the packages in PKG, such as ./internal/batch
	$(GOLANGCI_LINT) run $(or $(PKG),$(error name a package, as in PKG=./internal/batch))

FUZZTIME ?= 20s

fuzz: ## each fuzz target for FUZZTIME; an input that fails stays under testdata/fuzz, as a test
	@failed=; for found in $$(grep -rEo --include='*_test.go' '^func Fuzz[A-Za-z0-9_]+' . | sed 's/:func /:/' | sort); do \
		package=$$(dirname "$${found%:*}") target=$${found#*:}; echo "fuzzing $$target in $$package"; \
		go test "$$package" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) || failed="$$failed $$package:$$target"; \
	done; [ -z "$$failed" ] || { echo "failed:$$failed"; exit 1; }

torture: ## KILLS random kills under mixed work and faults, from SEED (as root, to mount a small disk)
	CI=true go test ./e2e/torture -count 1 -timeout 0 -v -run TestTorture -seed $(SEED) -kills $(KILLS)

flat: ## TASKS tasks through one gateway, whose memory, goroutines and descriptors must not grow
	go test ./e2e/flat -count 1 -timeout 0 -v -tasks $(TASKS)

bench: $(PUEUE)/pueue $(OPENCLAW) ## measure errand beside pueue, GNU parallel, task-spooler and OpenClaw; pass flags in ARGS
	{ command -v parallel && command -v tsp; } >/dev/null || apt-get install -y -qq parallel task-spooler
	CGO_ENABLED=0 PATH="$(PUEUE):$$PATH" ERRAND_TEST_NODE="$(NODE)/node" ERRAND_TEST_OPENCLAW="$(OPENCLAW)" go run ./bench $(ARGS)

ci: ## install what the tests need (Debian, as root), then lint and test
	bash .ci/run

clean:
	rm -rf bin dist

$(GOLANGCI_LINT):
	micromamba create --yes --quiet --no-deps --prefix $(TOOLS)/golangci-lint-2.12.2 --channel conda-forge golangci-lint=2.12.2

$(TEMPL):
	GOBIN=$(@D) go install github.com/a-h/templ/cmd/templ@v0.3.1118

$(PUEUE)/pueue:
	micromamba create --yes --prefix $(TOOLS)/pueue --channel conda-forge 'pueue>=4,<5'

$(NODE)/npm:
	micromamba create --yes --quiet --prefix $(TOOLS)/node24 --channel conda-forge 'nodejs=24'

$(OPENCLAW): | $(NODE)/npm
	mkdir -p $(TOOLS)/openclaw
	PATH="$(NODE):$$PATH" npm install --prefix $(TOOLS)/openclaw --save-exact --ignore-scripts --no-audit --no-fund --no-update-notifier openclaw@2026.9.6
