package api

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/submit"
)

// linkKeyLasts is how soon processes agree on the key again after Redis has lost its data.
const linkKeyLasts = 10 * time.Second

type cachedLinkKey struct {
	key    []byte
	readAt time.Time
}

// signingKey is cached, so that a submit stays one call to Redis.
func (s *server) signingKey(c *web.Call) ([]byte, error) {
	if cached := s.linkKey.Load(); cached != nil && time.Since(cached.readAt) < linkKeyLasts {
		return cached.key, nil
	}
	key, err := s.Access.LinkSecret(c.Ctx)
	if err == nil {
		s.linkKey.Store(&cachedLinkKey{key: key, readAt: time.Now()})
	}
	return key, err
}

func signEvents(key []byte, id, expires string) string {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "events %q %q", id, expires)
	return hex.EncodeToString(mac.Sum(nil))
}

func eventsURL(c *web.Call, key []byte, id string) string {
	expires := strconv.FormatInt(time.Now().Add(submit.LinkLasts).Unix(), 10)
	return c.BaseURL() + "/v1/jobs/" + id + "/events?expires=" + expires + "&signature=" + signEvents(key, id, expires)
}

func (s *server) checkEventsLink(c *web.Call, id string) error {
	key, err := s.signingKey(c)
	if err != nil {
		return err
	}
	if !web.SameHash(signEvents(key, id, c.Query.Get("expires")), c.Query.Get("signature")) {
		return web.Refuse(http.StatusForbidden, "the link is not valid for this job")
	}
	if expires, _ := strconv.ParseInt(c.Query.Get("expires"), 10, 64); time.Now().Unix() > expires {
		return web.Refuse(http.StatusForbidden, "the link has expired: read the job for a new events_url")
	}
	return nil
}
