package main

import (
	"net/http"
	"net/url"
)

var (
	scheduleList = listing{name: "schedules", columns: "name scope tenant cron timezone NEXT=next_at LAST=last_at OUTCOME=last_error|last_id", paged: true}
	ofScope      = option{"scope", aText, "the tenant whose own key put it"}
)

var scheduleActions = []action{
	{use: "schedules", short: "List, show, put, delete and fire schedules", under: []action{
		scheduleList.action("list", "List schedules, with their next tick and their last", ofTenant),
		{use: "show SCHEDULE", short: "Show a schedule", options: []option{ofScope}, run: showOne("schedules")},
		{
			use: "put SCHEDULE {JSON|@FILE|-}", short: "Create or replace a schedule", run: putSchedule,
			more:    "The definition has cron, perhaps timezone, and one of job, batch and graph.",
			example: `  sluice schedules put nightly '{"cron": "30 2 * * *", "job": {"kind": "echo", "input": {}}}'`,
		},
		{use: "delete SCHEDULE", short: "Delete a schedule, and keep the jobs that it made", options: []option{ofScope}, run: deleteOne("schedules", "Deleted %s.")},
		{
			use: "fire SCHEDULE", short: "Submit now what a tick would, and print its id", options: []option{ofScope, onlyOnce}, run: fireSchedule,
			more: "For a graph, --json has the id of each job.",
		},
	}},
}

func putSchedule(c *call) error {
	definition, err := readJSON(c.args[1])
	if err != nil {
		return err
	}
	return c.show(c.send(http.MethodPut, v1("schedules", c.args[0]), definition))
}

func fireSchedule(c *call) error {
	path := v1("schedules", c.args[0], "fire")
	if scope, given := take[string](c, "scope"); given {
		path += "?scope=" + url.QueryEscape(scope)
	}
	reply, err := c.post(path, nil)
	if err != nil || c.json {
		return c.show(reply, err)
	}
	return printLine(valuesOf(reply)["id"])
}
