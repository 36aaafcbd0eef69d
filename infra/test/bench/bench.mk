# Benchmarks. See docs/performance.md. The peers install under .build, and only for make bench.

PEERS = .build/peers

.PHONY: bench

bench: $(PEERS)/bullmq.mjs $(PEERS)/python/installed python-env ## Measure Sluice beside BullMQ and Celery
	go run ./infra/test/bench -bullmq $(PEERS)/bullmq.mjs -python $(CURDIR)/$(PEERS)/python/bin/python $(BENCH_ARGS)
	go run ./infra/test/bench/lambdacost

$(PEERS)/bullmq.mjs: infra/test/bench/peers/bullmq.mjs infra/test/bench/peers/package.json
	mkdir -p $(PEERS)
	cp infra/test/bench/peers/package.json $(PEERS)
	cd $(PEERS) && npm install --no-audit --no-fund
	cp $< $@

$(PEERS)/python/installed:
	if command -v micromamba >/dev/null; then \
		micromamba create -y -q -p $(CURDIR)/$(@D) -c conda-forge 'celery=5.6' redis-py; \
	else \
		python3 -m venv $(@D) && $(@D)/bin/pip install --quiet 'celery[redis]~=5.6.0'; \
	fi
	touch $@
