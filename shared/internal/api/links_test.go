package api

import (
	"net/url"
	"strconv"
	"testing"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/events"
)

func TestEventsLinkExpires(t *testing.T) {
	key := []byte("key")
	s, c, link := &server{}, &web.Call{}, events.Link{Opens: events.OpensEvents, Job: "job"}
	s.linkKey.Store(&cachedLinkKey{key: key, readAt: time.Now().Add(time.Hour)})
	for left, valid := range map[time.Duration]bool{time.Minute: true, -time.Minute: false} {
		expires := strconv.FormatInt(time.Now().Add(left).Unix(), 10)
		c.Query = url.Values{"expires": {expires}, "signature": {link.Sign(key, expires)}}
		if err := s.checkLink(c, link); (err == nil) != valid {
			t.Errorf("with %s left: %v", left, err)
		}
	}
}
