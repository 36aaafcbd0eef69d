package api

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

type kindList struct {
	Kinds []listedKind `json:"kinds"`
}

type kindView struct {
	Name        string          `json:"name"`
	Queue       string          `json:"queue,omitempty" doc:"Absent for an LLM kind, whose queue is its provider"`
	Remote      bool            `json:"remote"`
	Timeout     job.Duration    `json:"timeout"`
	MaxAttempts int             `json:"max_attempts"`
	Deadline    job.Duration    `json:"deadline,omitempty"`
	InputSchema json.RawMessage `json:"input_schema,omitempty" doc:"A compiled-in kind's requires no field"`
}

type listedKind struct {
	kindView
	Workers int `json:"workers" doc:"The live processes that run it. A deployment's Lambda workers count as one"`
}

func viewKind(kind submit.Kind) kindView {
	view := kindView{
		Name: kind.Name, Remote: kind.Remote, Timeout: job.Duration(kind.Timeout), MaxAttempts: kind.MaxAttempts,
		Deadline: job.Duration(kind.Deadline), InputSchema: kind.Schema(),
	}
	if kind.Plan == nil {
		view.Queue = kind.HomeQueue()
	}
	return view
}

func (s *server) listKinds(c *web.Call) error {
	kinds, workers, err := s.Submit.AllKinds(c.Ctx)
	if err != nil {
		return err
	}
	list := kindList{Kinds: []listedKind{}}
	for _, name := range kinds.Public() {
		if c.Caller.MayRun(name) == nil {
			list.Kinds = append(list.Kinds, listedKind{viewKind(kinds[name]), workers[name]})
		}
	}
	return c.Reply(http.StatusOK, list)
}

func (s *server) declareKind(c *web.Call) error {
	name := c.R.PathValue("name")
	if err := c.Caller.MayWork("name", name); err != nil {
		return err
	}
	var declaration submit.Declaration
	if err := c.DecodeOptional(&declaration); err != nil {
		return err
	}
	kind, err := s.Submit.Declare(c.Ctx, name, declaration)
	if errors.Is(err, queue.ErrTooManyKinds) {
		return web.Refuse(http.StatusConflict, "there may be %d remote kinds, whose declarations come to %d MiB: delete some", queue.MaxRemoteKinds, queue.MaxRemoteKindBytes>>20)
	}
	if err != nil {
		return err
	}
	c.Log(slog.LevelInfo, "kind declared", "kind", name)
	return c.Reply(http.StatusOK, viewKind(kind))
}

func (s *server) withdrawKind(c *web.Call) error {
	if err := s.Submit.Withdraw(c.Ctx, c.R.PathValue("name")); err != nil {
		return web.Missing("remote kind", err)
	}
	c.Log(slog.LevelInfo, "kind withdrawn", "kind", c.R.PathValue("name"))
	return c.NoContent()
}
