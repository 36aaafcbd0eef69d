package main

import "net/http"

var (
	scheduleList = listing{name: "schedules", columns: "name scope tenant cron timezone NEXT=next_at LAST=last_at OUTCOME=last_error|last_id", paged: true}
	ofScope      = []option{{"scope", aText, "the tenant whose own key put it"}}
)

var scheduleActions = []action{
	{use: "schedules", short: "List, show, put and delete schedules", under: []action{
		scheduleList.action("list", "List schedules, with their next tick and their last", ofTenant),
		{use: "show SCHEDULE", short: "Show a schedule", options: ofScope, run: showOne("schedules")},
		{
			use: "put SCHEDULE {JSON|@FILE|-}", short: "Create or replace a schedule", run: putSchedule,
			more:    "The definition has cron, perhaps timezone, and one of job, batch and graph.",
			example: `  sluice schedules put nightly '{"cron": "30 2 * * *", "job": {"kind": "echo", "input": {}}}'`,
		},
		{use: "delete SCHEDULE", short: "Delete a schedule, and keep the jobs that it made", options: ofScope, run: deleteOne("schedules", "Deleted %s.")},
	}},
}

func putSchedule(c *call) error {
	definition, err := readJSON(c.args[1])
	if err != nil {
		return err
	}
	return c.show(c.send(http.MethodPut, v1("schedules", c.args[0]), definition))
}
