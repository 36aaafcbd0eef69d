# Building the Lambda functions, by hand or for sam build. See docs/guides/sam.md.

LAMBDA_ARCH ?= arm64

# $(call build_function,MAIN,FOLDER) builds as the CDK construct does.
build_function = GOOS=linux GOARCH=$(LAMBDA_ARCH) CGO_ENABLED=0 \
	go build -trimpath -buildvcs=false -ldflags='-s -w' -tags=lambda.norpc,nodynamic -o "$(2)/bootstrap" ./functions/$(1)

.PHONY: functions build-Api build-Dispatcher build-Worker build-CpuWorker build-Reaper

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
