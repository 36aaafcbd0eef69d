package main

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/sluiceq/sluice/shared/client"
)

var (
	jobList   = listing{"jobs", "id kind queue tenant state CREATED=created_at WHY=waiting.reason|error.code", true, 50}
	batchList = listing{"batches", "id tenant state total " + countColumns + " cost_usd CREATED=created_at", true, 50}
	kindList  = listing{name: "kinds", columns: "name queue timeout max_attempts remote workers"}
	untilEnd  = option{"wait", aSwitch, "wait for the end. The exit code is 2 if it failed or was cancelled"}
)

var jobActions = []action{
	{
		use: "submit KIND [JSON | @FILE | -]", short: "Submit a job, and print its id", run: submitJob,
		more: "The input is JSON: the argument itself, a file, or - for standard input. It is {} by default.\nWith --wait, the result is printed in place of the id.",
		example: `  sluice submit echo '{"hello": "world"}' --wait
  sluice submit llm.chat @question.json --tenant acme --follow`,
		options: []option{
			untilEnd,
			{"follow", aSwitch, "print its text as it comes, as sluice follow does"},
			{"queue", aText, "a queue other than the kind's own"},
			{"tenant", aText, "whom it counts against"},
			{"priority", aText, "high, normal or low"},
			onlyOnce,
			{"order_key", aText, "jobs with this key run one after another"},
			{"run_at", aTime, "the earliest start, such as 2030-01-31T09:00:00Z"},
			{"delay", aDuration, "the earliest start from now, such as 90s or 2h"},
			{"deadline", aDuration, "how long it has once it is due"},
			{"timeout", aDuration, "the limit of one attempt"},
			{"max_attempts", aNumber, "how often it is tried"},
			{"if_lost", aText, "retry or fail, after an attempt whose outcome is unknown"},
			{"keep", aDuration, "how long it is kept after its end"},
			{"after", someNames, "jobs or batches that must be done first, apart by commas"},
			{"callback_url", aText, "gets a signed webhook at its end"},
			{"save_to", somePairs, "where its file goes: --save-to store=NAME --save-to key=PATH"},
			{"max_cost_usd", aNumber, "the most that it may cost, in US dollars"},
			{"metadata", somePairs, "a text of your own. Repeat it for more"},
		},
	},
	jobList.action("jobs", "List jobs, newest first", ofTenant,
		option{"queue", aText, "only this queue's"},
		option{"state", aText, "queued, running, done, failed or cancelled"},
		option{"kind", aText, "only those of this kind"},
		option{"code", aText, "only those that failed with this error code"},
		option{"batch", aText, "only the lines of the batch with this id"},
		option{"idempotency_key", aText, "the one that was submitted with this key"},
	),
	batchList.action("batches", "List batches, newest first", ofTenant, option{"idempotency_key", aText, "the one that was submitted with this key"}),
	kindList.action("kinds", "List the kinds of job"),
	{use: "job ID", short: "Show a job or a batch", options: []option{untilEnd}, run: showWork},
	{
		use: "follow ID", short: "Print a job's text as it comes, until it ends", run: followJob,
		more: `A job that streams no text prints its result. Changes of state go to standard error.
If an attempt is given up, the text begins again on a new line.
With --json, each event is a line. The exit code is 2 if the job failed or was cancelled.`,
	},
	{use: "cancel ID...", short: "Cancel jobs or batches", run: forEachID(cancelWork)},
	{
		use: "retry ID...", short: "Run failed or cancelled jobs again, or batches' failed lines", run: retryAll,
		options: []option{
			{"input", aText, "a job's new input: JSON, @FILE or -"},
			{"code", aText, "only a batch's lines that failed with this error code"},
			{"max_cost_usd", aNumber, "a new cap on its cost, in US dollars"},
		},
	},
	{use: "delete ID...", short: "Cancel jobs or batches, and erase them with their results", run: forEachID(deleteWork)},
	{
		use: "signal ID NAME [JSON | @FILE | -]", short: "Send a job a signal that it waits for", options: []option{onlyOnce}, run: signalJob,
		example: `  sluice signal "$ID" approval '{"approved": true}'`,
	},
}

func isBatchID(id string) bool { return strings.HasPrefix(id, "batch_") }

func workPath(id string) string {
	if isBatchID(id) {
		return v1("batches", id)
	}
	return v1("jobs", id)
}

// argumentOr gives an argument that may have been left out.
func (c *call) argumentOr(i int, absent string) string {
	if i < len(c.args) {
		return c.args[i]
	}
	return absent
}

func submitJob(c *call) error {
	input, err := readJSON(c.argumentOr(1, "{}"))
	if err != nil {
		return err
	}
	_, waits := take[bool](c, "wait")
	_, follows := take[bool](c, "follow")
	c.given["kind"], c.given["input"] = c.args[0], input
	reply, err := c.post(v1("jobs"), c.given)
	if err != nil {
		return err
	}
	id := valuesOf(reply)["id"]
	switch {
	case id == "":
		return errors.New("the answer is no job: check that SLUICE_URL is the API's own address")
	case !waits && !follows && c.json:
		return printJSON(reply)
	case !waits && !follows:
		return printLine(id)
	}
	note("Submitted %s.", id)
	if follows {
		return c.follow(id)
	}
	return c.await(id, c.printResult)
}

func showWork(c *call) error {
	reply, err := c.get(workPath(c.args[0]))
	if _, waits := take[bool](c, "wait"); waits && err == nil {
		return c.await(c.args[0], c.show)
	}
	return c.show(reply, err)
}

// forEachID goes on past an id that is refused, unless the others would be too.
func forEachID(do func(c *call, id string) error) func(*call) error {
	return func(c *call) error {
		var failures []error
		for i, id := range c.args {
			err := do(c, id)
			if err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", printable(id), c.explain(err)))
			}
			if left := len(c.args) - i - 1; left > 0 && (errors.Is(err, client.ErrUnavailable) || errors.Is(err, client.ErrUnauthorized)) {
				return errors.Join(append(failures, fmt.Errorf("%d more were not tried", left))...)
			}
		}
		return errors.Join(failures...)
	}
}

func cancelWork(c *call, id string) error {
	reply, err := c.send(http.MethodPost, workPath(id)+"/cancel", nil)
	return c.confirm(reply, err, "Cancelled %s.", id)
}

func retryAll(c *call) (err error) {
	if input, given := take[string](c, "input"); given {
		if c.given["input"], err = readJSON(input); err != nil {
			return err
		}
	}
	return forEachID(retryWork)(c)
}

func retryWork(c *call, id string) error {
	reply, err := c.send(http.MethodPost, workPath(id)+"/retry", c.given)
	if left := valuesOf(reply)["left"]; isBatchID(id) && left != "0" {
		return c.confirm(reply, err, "Retried %s, but for %s lines that are not valid or need --code outcome_unknown.", id, left)
	}
	return c.confirm(reply, err, "Retried %s.", id)
}

func deleteWork(c *call, id string) error {
	reply, err := c.send(http.MethodDelete, workPath(id), nil)
	return c.confirm(reply, err, "Deleted %s.", id)
}

func signalJob(c *call) error {
	payload, err := readJSON(c.argumentOr(2, "null"))
	if err != nil {
		return err
	}
	reply, err := c.post(v1("jobs", c.args[0], "signals", c.args[1]), payload)
	return c.confirm(reply, err, "Sent %s to %s.", c.args[1], c.args[0])
}
