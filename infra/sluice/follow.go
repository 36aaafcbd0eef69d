package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sluiceq/sluice/shared/client"
	"github.com/sluiceq/sluice/shared/job"
)

// await prints a job or a batch at its end. It outlasts a restart of the server, so its caller first finds that there is one.
func (c *call) await(id string, print func(json.RawMessage, error) error) error {
	var reply json.RawMessage
	if err := c.api.Await(c.ctx, workPath(id), &reply); err != nil {
		return lostSight(c, id, err)
	}
	return cmp.Or(print(reply, nil), outcomeOf(id, valuesOf(reply)))
}

func lostSight(c *call, id string, err error) error {
	return fmt.Errorf("%w\nsluice job %s shows what became of it", c.explain(err), printable(id))
}

func outcomeOf(id string, ended map[string]string) error {
	failed, cancelled := cmp.Or(ended["counts.failed"], "0"), cmp.Or(ended["counts.cancelled"], "0")
	switch {
	case ended["state"] == "rejected":
		return fmt.Errorf("%s was rejected, and nothing ran: %s", id, printable(ended["error.message"]))
	case ended["state"] != string(job.Done):
		return workFailed(id, ended["state"], ended["error.code"], ended["error.message"])
	case failed != "0" || cancelled != "0":
		return fmt.Errorf("%w: of the lines of %s, %s failed and %s were cancelled", errWorkFailed, id, failed, cancelled)
	}
	return nil
}

func workFailed(id, state, code, message string) error {
	return fmt.Errorf("%w: %s", errWorkFailed, printable(fmt.Sprintf("%s is %s: %s: %s", id, state, code, message)))
}

func (c *call) printResult(reply json.RawMessage, err error) error {
	if err != nil || c.json {
		return c.show(reply, err)
	}
	return printJSON([]byte(valuesOf(reply)["result"]))
}

func followJob(c *call) error {
	id := c.args[0]
	if isBatchID(id) {
		return fmt.Errorf("a batch has no text to follow: use sluice job %s --wait", printable(id))
	}
	if _, err := c.get(workPath(id)); err != nil {
		return err
	}
	return c.follow(id)
}

func (c *call) follow(id string) error {
	var last client.Event
	var text streamedText
	print := text.print
	if c.json {
		print = func(event client.Event) error {
			return printJSON(fmt.Appendf(nil, `{"event": %q, "data": %s}`, event.Type, event.Data))
		}
	}
	for event, err := range c.api.Follow(c.ctx, id) {
		if err != nil {
			return cmp.Or(text.endLine(), lostSight(c, id, err))
		}
		if err := print(event); err != nil {
			return err
		}
		last = event
	}
	if last.State != job.Done {
		cause := cmp.Or(last.Error, &job.Error{})
		return workFailed(id, string(last.State), cause.Code, cause.Message)
	}
	return nil
}

// streamedText prints a job's events for a person.
type streamedText struct{ begun, inLine bool }

func (s *streamedText) print(event client.Event) (err error) {
	switch {
	case event.Type == "delta" && event.Text != "":
		s.begun, s.inLine = true, !strings.HasSuffix(event.Text, "\n")
		_, err = fmt.Print(printableLines(event.Text))
	case event.Type == "reset" && s.begun:
		s.begun, err = false, s.endLine()
		note("That text was of an attempt that has been given up.")
	case event.Type == "progress" && !s.begun:
		note("%.0f%%", 100*event.Progress)
	case event.State.Final() && !s.begun:
		err = printJSON(event.Result)
	case event.State.Final():
		err = s.endLine()
	case event.Waiting != nil && !s.inLine:
		note("%s: %s", event.State, event.Waiting.Reason)
	case event.Type == "state" && !s.inLine:
		note("%s", event.State)
	}
	return err
}

func (s *streamedText) endLine() error {
	if !s.inLine {
		return nil
	}
	s.inLine = false
	return printLine("")
}
