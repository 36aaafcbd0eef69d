# golangci-lint runs at a pinned version, which keeps its requirements out of go.mod.
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
PACKAGES ?= ./...

.DEFAULT_GOAL := help
.PHONY: help run test lint

help: ## List these targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | awk -F ':.*## ' '{ printf "  make %-14s %s\n", $$1, $$2 }'

run: ## Serve all of Sluice from one process
	@go build -o .build/sluice ./infra/sluice
	@exec .build/sluice serve

test: ## Run every test, and name those skipped for want of a program
	@AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_EC2_METADATA_DISABLED=true \
		go run ./infra/test/report -count=1 -timeout=30m $(PACKAGES)

lint: lint-ui ## Run go vet, golangci-lint and the dashboard's type check
	go vet ./...
	$(GOLANGCI_LINT) run ./...

include infra/deploy.mk
include infra/test/bench/bench.mk
include infra/test/chaos/chaos.mk
include shared/internal/ui/ui.mk
