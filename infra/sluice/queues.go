package main

import (
	"net/http"
)

var (
	queueList   = listing{name: "queues", columns: "name " + countColumns + " OLDEST_WAIT_S=oldest_queued_seconds concurrency CIRCUIT=circuit.state HELD_BY=waiting.reason"}
	failureList = listing{name: "failures", columns: "queue code count LATEST=latest.id AT=latest.finished_at MESSAGE=latest.error.message"}
	countTenant = option{"tenant", aText, "count only this tenant's jobs"}
)

var queueActions = []action{
	{
		use: "status", short: "Show the health of the dispatcher, the reaper and Redis", run: showStatus,
		more: "The exit code is 1 unless jobs can be both accepted and started.",
	},
	{use: "queues", short: "List queues, show one, or change its limits", under: []action{
		queueList.action("list", "List queues, with what holds each back", countTenant),
		{use: "show QUEUE", short: "Show a queue's counts, limits and circuit", options: []option{countTenant}, run: showOne("queues")},
		{
			use: "set QUEUE", short: "Override a queue's limits", run: setQueue,
			more:    "An override holds at once and outlasts a deploy. 0 lifts any limit but concurrency.",
			example: "  sluice queues set openai --concurrency 64\n  sluice queues set openai --unset concurrency",
			options: []option{
				{"concurrency", aNumber, "how many jobs run at once"},
				{"tenant_concurrency", aNumber, "how many of one tenant's"},
				{"requests_per_minute", aNumber, "how many attempts start in a minute"},
				{"tokens_per_minute", aNumber, "how many tokens they may use"},
				{"unset", someNames, "limits that go back to their configured values"},
			},
		},
	}},
	{use: "pause QUEUE", short: "Start no more of a queue's jobs, and let the running ones finish", run: setPaused(true, "Paused %s.")},
	{use: "resume QUEUE", short: "Let a paused queue go on", run: setPaused(false, "Resumed %s.")},
	failureList.action("failures", "Count failed jobs by queue and error code"),
	{
		use: "redrive QUEUE", short: "Run a queue's failed jobs again", run: redrive,
		more: "It prints how many it retried and how many it left. It leaves children, a batch's bad lines,\njobs that the key may not run, and those with outcome_unknown unless --code names that.",
		options: []option{
			{"code", aText, "only those that failed with this error code"},
			{"kind", aText, "only those of this kind"},
			ofTenant,
		},
	},
}

// showOne shows the member of a collection that the argument names.
func showOne(collection string) func(*call) error {
	return func(c *call) error { return c.show(c.get(v1(collection, c.args[0]) + c.query())) }
}

func showStatus(c *call) error {
	if err := c.show(c.get(v1("status"))); err != nil {
		return err
	}
	_, err := c.get("/healthz")
	return err
}

func setQueue(c *call) error {
	changes, err := c.changes()
	if err != nil {
		return err
	}
	return c.show(c.send(http.MethodPatch, v1("queues", c.args[0]), changes))
}

func setPaused(paused bool, confirmation string) func(*call) error {
	return func(c *call) error {
		reply, err := c.send(http.MethodPatch, v1("queues", c.args[0]), map[string]bool{"paused": paused})
		return c.confirm(reply, err, confirmation, c.args[0])
	}
}

func redrive(c *call) error {
	return c.show(c.send(http.MethodPost, v1("queues", c.args[0], "redrive"), c.given))
}
