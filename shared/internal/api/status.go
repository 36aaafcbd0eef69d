package api

import (
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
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
