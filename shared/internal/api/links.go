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
	"github.com/sluiceq/sluice/shared/internal/store"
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

// signEvents ties a link to the stored key that it was given to, if any, so that it ends with that key.
func signEvents(key []byte, id, expires, keyID string) string {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "events %q %q%s", id, expires, keyID)
	return hex.EncodeToString(mac.Sum(nil))
}

func eventsURL(c *web.Call, key []byte, id string) string {
	expires := strconv.FormatInt(time.Now().Add(submit.LinkLasts).Unix(), 10)
	link := c.BaseURL() + "/v1/jobs/" + id + "/events?expires=" + expires
	if c.KeyID != "" {
		link += "&for=" + c.KeyID
	}
	return link + "&signature=" + signEvents(key, id, expires, c.KeyID)
}

func (s *server) checkEventsLink(c *web.Call, id string) error {
	key, err := s.signingKey(c)
	if err != nil {
		return err
	}
	if !web.SameHash(signEvents(key, id, c.Query.Get("expires"), c.Query.Get("for")), c.Query.Get("signature")) {
		return web.Refuse(http.StatusForbidden, "the link is not valid for this job")
	}
	if expires, _ := strconv.ParseInt(c.Query.Get("expires"), 10, 64); time.Now().Unix() > expires {
		return web.Refuse(http.StatusForbidden, "the link has expired: read the job for a new events_url")
	}
	if c.KeyID = c.Query.Get("for"); c.StillAdmitted() != nil {
		return web.Refuse(http.StatusForbidden, "the link's key has been revoked or has expired: read the job for a new events_url")
	}
	return nil
}

// redirectToFile answers the lasting link that a reference to a job's file becomes.
func (s *server) redirectToFile(c *web.Call) error {
	id := c.R.PathValue("id")
	if c.Role == 0 {
		key, err := s.signingKey(c)
		if err != nil {
			return err
		}
		if !web.SameHash(submit.SignFile(key, id), c.Query.Get("signature")) {
			return web.Refuse(http.StatusForbidden, "the link is not valid for this job")
		}
	}
	record, err := s.Queue.Get(c.Ctx, c.Caller.Tenant, id)
	if err == nil && record.Output.FileBlob == "" {
		err = store.ErrNotFound
	}
	if err != nil {
		return web.Missing("file", err)
	}
	link, err := s.jobs.FileURL(c.Ctx, record, c.BaseURL())
	if err != nil {
		return err
	}
	c.W.Header().Set("Location", link)
	c.W.WriteHeader(http.StatusFound)
	return nil
}
