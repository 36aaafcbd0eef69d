# Building the Lambda functions, and deploying them. See docs/deploy.md and docs/sam.md.

CDK = cd infra/cdk && npx --yes aws-cdk@2.1149.0
LAMBDA_ARCH ?= arm64

# $(call build_function,MAIN,FOLDER) builds as the CDK construct does.
build_function = GOOS=linux GOARCH=$(LAMBDA_ARCH) CGO_ENABLED=0 \
	go build -trimpath -buildvcs=false -ldflags='-s -w' -tags=lambda.norpc -o "$(2)/bootstrap" ./functions/$(1)

.PHONY: bootstrap synth deploy destroy smoke functions
.PHONY: build-Api build-Dispatcher build-Worker build-CpuWorker build-Reaper

bootstrap: ## Prepare an AWS account and region for the CDK, once
	$(CDK) bootstrap $(CDK_ARGS)

synth: ## Check the configuration and write the stack's template to infra/cdk/cdk.out
	$(CDK) synth --quiet $(CDK_ARGS)

deploy: ## Deploy the stack that infra/cdk/cdk.json describes
	$(CDK) deploy $(CDK_ARGS)

destroy: ## Delete the stack
	$(CDK) destroy $(CDK_ARGS)

smoke: ## Run an echo job through the deployment at URL, with the key in SLUICE_KEY
	@go run ./infra/test/smoke "$(URL)"

functions: ## Build each function into .build/NAME/bootstrap
	$(call build_function,api,.build/api)
	$(call build_function,dispatcher,.build/dispatcher)
	$(call build_function,worker,.build/worker)
	$(call build_function,reaper,.build/reaper)

# sam build runs these. The configuration file keeps its relative path, so that
# one value of SLUICE_CONFIG serves on the host and in a container.
build-Api: MAIN = api
build-Dispatcher: MAIN = dispatcher
build-Worker build-CpuWorker: MAIN = worker
build-Reaper: MAIN = reaper
build-Api build-Dispatcher build-Worker build-CpuWorker build-Reaper:
	@test -n "$(ARTIFACTS_DIR)" || { echo "$@ is for sam build, which sets ARTIFACTS_DIR" >&2; exit 1; }
	@case "$$SLUICE_CONFIG" in \
	"") ;; \
	/*|../*|*/../*) echo "SLUICE_CONFIG must be a relative path inside the project for sam build" >&2; exit 1 ;; \
	*) mkdir -p "$(ARTIFACTS_DIR)/$$(dirname "$$SLUICE_CONFIG")" && cp "$$SLUICE_CONFIG" "$(ARTIFACTS_DIR)/$$SLUICE_CONFIG" ;; \
	esac
	$(call build_function,$(MAIN),$(ARTIFACTS_DIR))
