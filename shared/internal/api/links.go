package api

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/internal/submit"
)

// linkKeyLasts is how soon processes agree on the key again after Redis has lost its data.
const linkKeyLasts = 10 * time.Second

type cachedLinkKey struct {
	key    []byte
	readAt time.Time
}

// signingKey is cached, so that a submit stays one call to Redis.
func (c *call) signingKey() ([]byte, error) {
	if cached := c.linkKey.Load(); cached != nil && time.Since(cached.readAt) < linkKeyLasts {
		return cached.key, nil
	}
	key, err := c.jobs.Queue.LinkSecret(c.ctx)
	if err == nil {
		c.linkKey.Store(&cachedLinkKey{key: key, readAt: time.Now()})
	}
	return key, err
}

func signEvents(key []byte, id, expires string) string {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "events %q %q", id, expires)
	return hex.EncodeToString(mac.Sum(nil))
}

func (c *call) eventsURL(key []byte, id string) string {
	expires := strconv.FormatInt(time.Now().Add(submit.LinkLasts).Unix(), 10)
	return c.baseURL() + "/v1/jobs/" + id + "/events?expires=" + expires + "&signature=" + signEvents(key, id, expires)
}

func (c *call) checkEventsLink(id string) error {
	key, err := c.signingKey()
	if err != nil {
		return err
	}
	if !sameHash(signEvents(key, id, c.query.Get("expires")), c.query.Get("signature")) {
		return refuse(http.StatusForbidden, "the link is not valid for this job")
	}
	if expires, _ := strconv.ParseInt(c.query.Get("expires"), 10, 64); time.Now().Unix() > expires {
		return refuse(http.StatusForbidden, "the link has expired: read the job for a new events_url")
	}
	return nil
}
