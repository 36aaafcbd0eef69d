package api

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"net/http"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/steps"
)

const maxSignalBytes = 64 << 10

func (s *server) signalJob(c *web.Call) error {
	name, payload := c.R.PathValue("name"), json.RawMessage("null")
	key, err := c.IdempotencyKey("")
	if err = cmp.Or(err, steps.CheckSignalName("name", name), c.DecodeOptional(&payload)); err != nil {
		return err
	}
	if payload, _ = strictjson.Compact(payload); len(payload) > maxSignalBytes {
		return web.Refuse(http.StatusRequestEntityTooLarge, "a signal's payload may be at most %d KiB", maxSignalBytes>>10)
	}
	record, err := s.Queue.Get(c.Ctx, c.Caller.Tenant, c.R.PathValue("id"))
	if err == nil {
		err = c.Caller.MayRun(record.Kind)
	}
	if err == nil {
		record, err = s.Queue.Signal(c.Ctx, c.Caller.Tenant, record.ID, name, key, payload)
	}
	if err != nil {
		return web.Missing("job", err)
	}
	c.Log(slog.LevelInfo, "job signalled", "job", record.ID)
	return s.replyJob(c, http.StatusOK, record)
}
