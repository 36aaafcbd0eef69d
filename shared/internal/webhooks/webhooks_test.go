package webhooks

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

func TestWaitsBeginAtFiveSecondsAndGrowForADay(t *testing.T) {
	var last, total time.Duration
	for attempt := 1; attempt < 12; attempt++ {
		wait := backoff(attempt)
		if wait <= last || attempt == 1 && wait.Truncate(time.Second) != 5*time.Second {
			t.Errorf("the wait after attempt %d is %s, and the one before %s", attempt, wait, last)
		}
		last, total = wait, total+wait
	}
	if total < 24*time.Hour || total > 28*time.Hour {
		t.Errorf("the waits add up to %s", total)
	}
}

func TestAlertIsAsDocumented(t *testing.T) {
	since := time.Date(2026, 12, 25, 9, 30, 0, 0, time.UTC).UnixMilli()
	body, err := strictjson.Encode(alertMessage("sluice", queue.Alert{SinceMS: since, SentMS: since + 5000, Groups: []queue.AlertGroup{
		{Queue: "image", Code: "invalid_image", Count: 3}, {Queue: "openai", Code: "no_credit", Count: 1000},
	}}))
	squeeze := func(text []byte) string { return strings.Join(strings.Fields(string(text)), "") }
	if err != nil || !strings.Contains(squeeze([]byte(kit.Read("docs/guides/callbacks.md"))), squeeze(body)) {
		t.Errorf("docs/guides/callbacks.md lacks %s: %v", body, err)
	}
}

func TestAlertListsTheLargestGroupsAndCountsTheRest(t *testing.T) {
	var alert queue.Alert
	for count := 1; count <= 23; count++ {
		alert.Groups = append(alert.Groups, queue.AlertGroup{Queue: "q", Code: "c" + strconv.Itoa(count), Count: count})
	}
	m := alertMessage("sluice", alert)
	if data := m.Data; data.Failed != 276 || len(data.Groups) != 20 || !strings.HasSuffix(m.Text, "• 4 in q: c4\n• 6 of other causes") {
		t.Errorf("got %+v", m)
	}
}
