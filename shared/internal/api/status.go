package api

import (
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/job"
)

type deploymentStatus struct {
	Now            time.Time   `json:"now" doc:"Redis's clock, which all other times go by"`
	DispatcherLive bool        `json:"dispatcher_live"`
	DispatcherAt   time.Time   `json:"dispatcher_at,omitzero" doc:"When a dispatcher last swept"`
	ReaperAt       time.Time   `json:"reaper_at,omitzero" doc:"When the reaper last swept"`
	Redis          redisStatus `json:"redis"`
	Warnings       []string    `json:"warnings" doc:"Settings under which jobs can be lost"`
}

type redisStatus struct {
	UsedBytes int64  `json:"used_bytes,omitempty" doc:"Absent where Redis does not say"`
	MaxBytes  int64  `json:"max_bytes,omitempty" doc:"Its maxmemory, if it has one"`
	Policy    string `json:"policy,omitempty" doc:"Its maxmemory-policy"`
	Full      bool   `json:"full" doc:"New jobs are refused"`
}

func (s *server) getStatus(c *web.Call) error {
	health, err := s.Queue.Health(c.Ctx)
	if err != nil {
		return err
	}
	memory := health.Memory
	return c.Reply(http.StatusOK, deploymentStatus{
		Now: health.Now, DispatcherLive: health.DispatcherLive, DispatcherAt: health.DispatcherAt, ReaperAt: health.ReaperAt,
		Redis:    redisStatus{UsedBytes: memory.UsedBytes, MaxBytes: memory.MaxBytes, Policy: memory.Policy, Full: memory.Full()},
		Warnings: append([]string{}, memory.Warnings()...),
	})
}

type failureList struct {
	Failures []failureGroup `json:"failures" doc:"The 100 largest groups, largest first"`
}

type failureGroup struct {
	Queue  string        `json:"queue"`
	Code   string        `json:"code"`
	Count  int           `json:"count"`
	Latest latestFailure `json:"latest" doc:"The group's newest job"`
}

type latestFailure struct {
	ID         string    `json:"id"`
	FinishedAt time.Time `json:"finished_at"`
	Error      job.Error `json:"error"`
}

func (s *server) listFailures(c *web.Call) error {
	groups, err := s.Queue.Causes(c.Ctx)
	if err != nil {
		return err
	}
	list := failureList{Failures: make([]failureGroup, len(groups))}
	for i, group := range groups {
		latest := latestFailure{ID: group.Latest.ID, FinishedAt: group.Latest.FinishedAt, Error: *group.Latest.Error}
		list.Failures[i] = failureGroup{Queue: group.Queue, Code: group.Code, Count: group.Count, Latest: latest}
	}
	return c.Reply(http.StatusOK, list)
}
