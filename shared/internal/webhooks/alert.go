package webhooks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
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

type budgetReached struct {
	Tenant    string    `json:"tenant"`
	Period    string    `json:"period"`
	Percent   int       `json:"percent"`
	SpentUSD  float64   `json:"spent_usd"`
	BudgetUSD float64   `json:"budget_usd"`
	ResetsAt  time.Time `json:"resets_at"`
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
	if in.Budget != nil {
		return s.post(ctx, run, s.trusted, url, store.AnyTenant, budgetMessage(s.Namespace, *in.Budget, time.UnixMilli(in.SentMS).UTC()))
	}
	return s.post(ctx, run, s.trusted, url, store.AnyTenant, alertMessage(s.Namespace, in))
}

// budgetMessage has the tenant's name escaped in its text, where a chat would take it for markup.
func budgetMessage(namespace string, in queue.BudgetAlert, sent time.Time) message[string, budgetReached] {
	data := budgetReached{
		Tenant: store.Unescape(in.Tenant), Period: in.Period, Percent: in.Percent,
		SpentUSD: in.Spent.USD(), BudgetUSD: in.Of.USD(), ResetsAt: time.UnixMilli(in.EndsMS).UTC(),
	}
	dollars := func(usd float64) string { return "$" + strconv.FormatFloat(usd, 'f', -1, 64) }
	text := fmt.Sprintf("%s: tenant %s has reached %d%% of its %s budget, with %s of %s spent",
		namespace, in.Tenant, in.Percent, in.Period, dollars(data.SpentUSD), dollars(data.BudgetUSD))
	if in.Percent == 100 {
		text += ". Work that does not fit waits until it is raised, or until " + data.ResetsAt.Format(time.DateTime) + " UTC"
	}
	return message[string, budgetReached]{Type: "budget.reached", Timestamp: sent, Text: text, Data: data}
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
