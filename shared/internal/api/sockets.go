package api

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/events"
	"github.com/sluiceq/sluice/shared/internal/platform/gateway"
	"github.com/sluiceq/sluice/shared/internal/sockets"
	"github.com/sluiceq/sluice/shared/internal/store/access"
)

// socketURL is empty on Lambda without a WebSocket API.
func (s *server) socketURL(c *web.Call, secret []byte, id string) string {
	link, base := events.Link{Opens: events.OpensSocket(""), Job: id, KeyID: c.KeyID}, c.BaseURL()
	switch {
	case !c.Deployed:
		return "ws" + strings.TrimPrefix(base, "http") + "/v1/jobs/" + id + "/socket?" + link.Query(secret)
	case s.SocketURL != "":
		link.Opens = events.OpensSocket(base)
		return s.SocketURL + "?job=" + id + "&api=" + url.QueryEscape(base) + "&" + link.Query(secret)
	}
	return ""
}

func (s *server) openSocket(c *web.Call) error {
	record, sharer, err := s.followedJob(c, events.OpensSocket(c.Query.Get("api")))
	if err != nil {
		return err
	}
	reader := access.Reader{Connection: gateway.Connection(c.Ctx), Job: record.ID, Tenant: sharer, KeyID: c.KeyID, BaseURL: c.BaseURL()}
	if reader.Connection != "" && c.Role == 0 {
		reader.BaseURL = c.Query.Get("api")
		return s.Sockets.Connect(c.Ctx, reader, func() error { return c.HoldSocketFor(reader.Connection, sharer, sockets.HeldAtMost) })
	}
	if c.Deployed || !strings.EqualFold(c.R.Header.Get("Upgrade"), "websocket") {
		return web.Refuse(http.StatusBadRequest, "this is a WebSocket: connect to the job's socket_url")
	}
	release, err := c.HoldSocket(sharer)
	if err != nil {
		return err
	}
	defer release()
	s.Sockets.Serve(c.W, c.R, reader)
	return nil
}
