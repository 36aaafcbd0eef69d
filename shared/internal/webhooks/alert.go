package webhooks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// maxGroups keeps an alert to what a chat window shows.
const maxGroups = 20

type failures struct {
	Since  time.Time          `json:"since"`
	Failed int                `json:"failed"`
	Groups []queue.AlertGroup `json:"groups"`
}

func (s *Sender) alert(ctx context.Context, run job.Run, in queue.Alert) (receipt, error) {
	alerts := s.Alerts
	url, err := s.Secrets.Resolve(ctx, alerts.SecretURL)
	if err != nil {
		return receipt{}, job.Errorf("secret_unavailable", "alerts.secret_url: %v", err)
	}
	url = cmp.Or(url, alerts.URL)
	if err := outbound.CheckURL(url); err != nil {
		return receipt{}, job.Errorf("bad_alert_url", "the URL under alerts in the configuration file %v", err)
	}
	return s.post(ctx, run, s.trusted, url, store.AnyTenant, alertMessage(s.Namespace, in))
}

// alertMessage holds only queues' names and errors' codes. A chat would take a
// caller's own text for markup, and an error's message may quote a prompt.
func alertMessage(namespace string, in queue.Alert) message[string, failures] {
	slices.SortFunc(in.Groups, func(a, b queue.AlertGroup) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Code, b.Code))
	})
	data := failures{Since: time.UnixMilli(in.SinceMS).UTC(), Groups: in.Groups[:min(len(in.Groups), maxGroups)]}
	var lines strings.Builder
	unlisted := 0
	for i, group := range in.Groups {
		data.Failed += group.Count
		if i < maxGroups {
			fmt.Fprintf(&lines, "\n• %d in %s: %s", group.Count, group.Queue, group.Code)
		} else {
			unlisted += group.Count
		}
	}
	if unlisted > 0 {
		fmt.Fprintf(&lines, "\n• %d of other causes", unlisted)
	}
	noun := "jobs"
	if data.Failed == 1 {
		noun = "job"
	}
	text := fmt.Sprintf("%s: %d %s failed since %s UTC%s", namespace, data.Failed, noun, data.Since.Format(time.DateTime), lines.String())
	return message[string, failures]{Type: "jobs.failed", Timestamp: time.UnixMilli(in.SentMS).UTC(), Text: text, Data: data}
}
