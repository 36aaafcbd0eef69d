package api

import (
	"net/http"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/events"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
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

// followedJob reads the job that a key or a link opens, and says whose share of the slots its reader draws on.
func (s *server) followedJob(c *web.Call, opens string) (record queue.Record, sharer string, err error) {
	id := c.R.PathValue("id")
	if c.Role == 0 {
		if err := s.checkLink(c, events.Link{Opens: opens, Job: id, KeyID: c.Query.Get("for")}); err != nil {
			return record, "", err
		}
	}
	if record, err = s.Queue.Get(c.Ctx, c.Caller.Tenant, id); err != nil || c.Role != 0 {
		return record, c.Caller.Tenant, web.Missing("job", err)
	}
	return record, sharerOf(c, record.Tenant, record.Spec.OwnScope), nil // Or a link would be a way round a key's share.
}

func (s *server) checkLink(c *web.Call, link events.Link) error {
	key, err := s.signingKey(c)
	if err != nil {
		return err
	}
	if !web.SameHash(link.Sign(key, c.Query.Get("expires")), c.Query.Get("signature")) {
		return web.Refuse(http.StatusForbidden, "the link is not valid for this job")
	}
	if expires, _ := strconv.ParseInt(c.Query.Get("expires"), 10, 64); time.Now().Unix() > expires {
		return web.Refuse(http.StatusForbidden, "the link has expired: read the job for a new one")
	}
	if c.KeyID = link.KeyID; c.StillAdmitted() != nil {
		return web.Refuse(http.StatusForbidden, "the link's key has been revoked or has expired: read the job for a new one")
	}
	return nil
}

// getResult answers the link that a socket sends in place of a large result.
func (s *server) getResult(c *web.Call) error {
	record, _, err := s.followedJob(c, events.OpensResult)
	if err != nil {
		return err
	}
	if record.State != job.Done {
		return web.Refuse(http.StatusConflict, "the job has no result: its state is %s", record.State)
	}
	result, err := s.jobs.SignedResult(c.Ctx, record, c.BaseURL())
	if err != nil {
		return err
	}
	return c.Reply(http.StatusOK, result)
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
