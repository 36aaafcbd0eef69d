# Fault runs. See docs/reference/chaos.md.

JOBS ?= 100000
SEED ?= 1

.PHONY: chaos chaos-checker

chaos: python-env ## Run JOBS jobs under the faults of SEED, and account for each
	go run ./infra/test/chaos -remote -jobs $(JOBS) -seed $(SEED)

chaos-checker: ## Show that the chaos checker notices a missing safeguard
	go run ./infra/test/chaos -jobs 3000 -seed $(SEED) -without token-check
	go run ./infra/test/chaos -jobs 3000 -seed $(SEED) -without processing-sweep
	go run ./infra/test/chaos -jobs 3000 -seed $(SEED) -without circuit-rules
	go run ./infra/test/chaos -jobs 3000 -seed $(SEED) -without budget-rules
