package api

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/ui"
)

func (s *server) dashboardPage(c *web.Call) error {
	page, policy := ui.Page(s.fileOrigin(c))
	c.W.Header().Set("Content-Type", "text/html; charset=utf-8")
	c.W.Header().Set("Content-Security-Policy", policy)
	c.W.Header().Set("Referrer-Policy", "no-referrer")
	_, _ = c.W.Write(page) // Nobody is left to tell of a failure.
	return nil
}

// fileOrigin is where results' links lead, or empty if that is the request's own address.
func (s *server) fileOrigin(c *web.Call) string {
	link, err := s.Blobs.DownloadURL(c.Ctx, "any", time.Minute)
	if err != nil {
		c.Log(slog.LevelWarn, "the dashboard will show no files, since no link can be made", "error", err)
	}
	for _, address := range []string{link, s.PublicURL} {
		if parsed, err := url.Parse(address); err == nil && parsed.Host != "" {
			return parsed.Scheme + "://" + parsed.Host
		}
	}
	return ""
}

func dashboardAsset(c *web.Call) error {
	name := c.R.PathValue("asset")
	if name == "" {
		// http.Redirect would make the address absolute, and so lose a stage's prefix.
		c.W.Header().Set("Location", "../ui")
		c.W.WriteHeader(http.StatusFound)
		return nil
	}
	content, mediaType, found := ui.Asset(name)
	if !found {
		return web.Refuse(http.StatusNotFound, "the dashboard has no such file")
	}
	c.W.Header().Set("Content-Type", mediaType)
	c.W.Header().Set("Cache-Control", "no-cache")
	c.W.Header().Set("ETag", `"`+web.HashOf(string(content))+`"`)
	http.ServeContent(c.W, c.R, name, time.Time{}, bytes.NewReader(content))
	return nil
}
