package api

import (
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/job"
)

type failureList struct {
	Failures []failureGroup `json:"failures" doc:"The 100 largest groups, largest first"`
	AsOf     time.Time      `json:"as_of" doc:"As a redrive's failed_before, it keeps that to the jobs which are counted here"`
}

type failureGroup struct {
	Queue    string           `json:"queue"`
	Code     string           `json:"code"`
	Count    int              `json:"count"`
	Latest   latestFailure    `json:"latest" doc:"The group's newest job"`
	Compared int              `json:"compared" doc:"How many of its newest jobs were told apart by their messages: at most 100"`
	Variants []failureVariant `json:"variants" doc:"The five largest sets of those whose messages are alike"`
	Traced   int              `json:"traced,omitempty" doc:"For dependency_failed: how many of its jobs count among some variant's dependants"`
}

type failureVariant struct {
	Pattern    string        `json:"pattern" doc:"Their message's first line, without its numbers and ids"`
	Count      int           `json:"count"`
	Latest     latestFailure `json:"latest"`
	Dependants int           `json:"dependants,omitempty" doc:"Compared jobs that failed only because they come after one of these"`
}

type latestFailure struct {
	ID         string    `json:"id"`
	FinishedAt time.Time `json:"finished_at"`
	Error      job.Error `json:"error"`
}

func (s *server) listFailures(c *web.Call) error {
	now, err := s.Queue.Now(c.Ctx)
	if err != nil {
		return err
	}
	groups, err := s.Queue.Causes(c.Ctx)
	if err != nil {
		return err
	}
	list := failureList{Failures: make([]failureGroup, len(groups)), AsOf: now.Truncate(time.Millisecond).UTC()}
	for i, group := range groups {
		view := failureGroup{Queue: group.Queue, Code: group.Code, Count: group.Count, Latest: latestFailure(group.Latest), Compared: group.Compared, Traced: group.Traced}
		for _, variant := range group.Variants {
			view.Variants = append(view.Variants, failureVariant{variant.Pattern, variant.Count, latestFailure(variant.Latest), variant.Dependants})
		}
		list.Failures[i] = view
	}
	return c.Reply(http.StatusOK, list)
}
