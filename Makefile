# Where the linter, templ, the real agent and pueue are installed.
TOOLS ?= $(HOME)/.cache/errand-ci
VERSION ?= $(shell git describe --tags --always --dirty)

GOLANGCI_LINT := $(TOOLS)/golangci-lint-2.15.0/golangci-lint
TEMPL := $(TOOLS)/templ-0.3.1118/templ
PUEUE := $(TOOLS)/pueue/bin

.PHONY: build generate test lint bench ci clean

build: ## the static binary, as bin/errand
	CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$(VERSION)" -o bin/errand ./cmd/errand

generate: $(TEMPL) ## the Go files of the Control UI's templates
	$(TEMPL) generate -path internal/web

test: ## the tests that this machine can run
	go test ./...

lint: $(GOLANGCI_LINT) $(TEMPL) ## vet, lint, and check that generated files are current and that macOS builds
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && cp internal/web/*.templ "$$fresh" && \
	$(TEMPL) generate -log-level error -path "$$fresh" && cd internal/web && \
	for file in *_templ.go $$(cd "$$fresh" && echo *_templ.go); do \
		cmp -s "$$file" "$$fresh/$$file" || { echo "internal/web/$$file is stale; run make generate"; exit 1; }; \
	done
	go vet ./...
	$(GOLANGCI_LINT) run ./...
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -o /dev/null ./cmd/errand

bench: $(PUEUE)/pueue ## measure errand beside pueue; pass flags in ARGS
	PATH="$(PUEUE):$$PATH" go run ./bench $(ARGS)

ci: ## install what the tests need (Debian, as root), then lint and test
	bash .ci/run

clean:
	rm -rf bin

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

$(TEMPL):
	GOBIN=$(@D) go install github.com/a-h/templ/cmd/templ@v0.3.1118

$(PUEUE)/pueue:
	micromamba create --yes --prefix $(TOOLS)/pueue --channel conda-forge 'pueue>=4,<5'
