# Deploying to AWS. See docs/guides/deploy.md.

CDK_CLI = aws-cdk@2.1149.0
CDK = cd infra/cdk && npx --yes $(CDK_CLI)

.PHONY: bootstrap synth deploy destroy smoke test-aws

bootstrap: ## Prepare an AWS account and region for the CDK, once
	$(CDK) bootstrap $(CDK_ARGS)

synth: ## Check the configuration and write the stack's template to infra/cdk/cdk.out
	$(CDK) synth --quiet $(CDK_ARGS)

deploy: export SLUICE_CDK_COMMAND = deploy $(CDK_ARGS)
deploy: ## Print the cost of the stack that infra/cdk/cdk.json describes, and deploy it
	$(CDK) deploy $(CDK_ARGS)

destroy: ## Delete the stack
	$(CDK) destroy $(CDK_ARGS)

smoke: ## Run an echo job and a stream through the deployment at URL, with the key in SLUICE_KEY
	@go run ./infra/test/smoke "$(URL)"

# Not go run, which would not hand a signal on.
test-aws: ## Deploy a throwaway stack, try what no emulator can, and remove it. This costs money
	@go build -o .build/throwaway ./infra/test/throwaway
	@exec .build/throwaway -cli $(CDK_CLI) -profile "$(or $(REDIS_PROFILE),durable)" -mail-from "$(MAIL_FROM)" -ffmpeg "$(FFMPEG)" -zones "$(ZONES)" -remove "$(REMOVE)"
