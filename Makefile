# golangci-lint runs at a pinned version, which keeps its requirements out of go.mod.
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
GO_TEST = AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_EC2_METADATA_DISABLED=true \
	go run ./infra/test/report -count=1 -timeout=30m
# The packages whose tests run the code in their own process.
IN_PROCESS = ./shared/... ./infra/sluice ./infra/test/kit/... ./infra/test/report
PYTHON_ENV = .build/python
LUA_FILES = $(shell find functions infra shared -name '*.lua' -not -path '*/node_modules/*')

.DEFAULT_GOAL := help
.PHONY: help run test test-quick test-race lint lint-lua lint-python python-env

help: ## List these targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | awk -F ':.*## ' '{ printf "  make %-14s %s\n", $$1, $$2 }'

run: ## Serve all of Sluice from one process
	@go build -tags=nodynamic -o .build/sluice ./infra/sluice
	@exec .build/sluice serve

test: ## Run every test, and name those skipped for want of a program
	@$(GO_TEST) $(or $(PACKAGES),./...)

# Most of these tests wait, so more run at once than there are cores.
test-quick: ## Run the in-process tests that need no browser, in about two minutes
	@CI= $(GO_TEST) -short -p=8 -parallel=8 $(or $(PACKAGES),$(IN_PROCESS))

test-race: ## Run the tests whose goroutines share state under the race detector
	@$(GO_TEST) -race $(or $(PACKAGES),$(IN_PROCESS))

lint: lint-ui lint-lua lint-python ## Run go vet, golangci-lint, ruff, mypy, the Lua's checks and the dashboard's type check
	go vet ./...
	$(GOLANGCI_LINT) run ./...

lint-lua: ## Run luacheck, and check that StyLua would change nothing
	@luacheck --quiet --no-color $(LUA_FILES)
	@stylua --check $(LUA_FILES)

lint-python: python-env ## Run ruff and mypy, and check that ruff would format nothing
	@cd shared/python && ../../$(PYTHON_ENV)/bin/mypy --no-error-summary
	@$(PYTHON_ENV)/bin/ruff check --config infra/ruff.toml --quiet --no-cache
	@$(PYTHON_ENV)/bin/ruff format --config infra/ruff.toml --quiet --no-cache --diff --exclude '*.md'

python-env: $(PYTHON_ENV)/installed ## Install what the Python package's tests and checks need, under .build

$(PYTHON_ENV)/installed: infra/test/python/requirements.txt
	python3 -m venv $(PYTHON_ENV)
	$(PYTHON_ENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@

include infra/deploy.mk
include infra/functions.mk
include infra/test/bench/bench.mk
include infra/test/chaos/chaos.mk
include shared/internal/ui/ui.mk
