package webhooks_test

import (
	"encoding/json"
	"io"
	"net/http"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

// receiver keeps each message for the test to read.
type receiver struct {
	t        *testing.T
	url      string
	messages chan received
}

type received struct {
	at     time.Time
	header http.Header
	body   []byte

	Type, Text string
	Timestamp  time.Time
	Data       struct {
		ID, Tenant, State, Kind string
		Error                   job.Error
		Result                  json.RawMessage
		ResultOmitted           bool `json:"result_omitted"`
		Jobs                    map[string]struct {
			ID, State     string
			Error         job.Error
			Result        json.RawMessage
			ResultOmitted bool `json:"result_omitted"`
		}
		Counts map[string]int
		Failed int
		Groups []struct {
			Queue, Code string
			Count       int
		}
	}
}

func (m received) id() string { return m.header.Get("Webhook-Id") }

// newReceiver answers 200, unless answer is given.
func newReceiver(t *testing.T, answer http.HandlerFunc) *receiver {
	r := &receiver{t: t, messages: make(chan received, 2000)}
	server := kit.Serve(t, func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		r.messages <- received{at: time.Now(), header: request.Header, body: body}
		if answer != nil {
			answer(w, request)
		}
	})
	r.url = server + "/hook"
	return r
}

// next waits for a message, which must be signed with the secret that client is given.
func (r *receiver) next(client kit.Client) (m received) {
	r.t.Helper()
	select {
	case m = <-r.messages:
	case <-time.After(kit.Patience):
		r.t.Fatal("no message came")
	}
	if err := verify(client, m); err != nil {
		r.t.Fatalf("%v: %v %s", err, m.header, m.body)
	}
	if err := json.Unmarshal(m.body, &m); err != nil || m.header.Get("Content-Type") != "application/json" {
		r.t.Fatalf("%v: %v %s", err, m.header, m.body)
	}
	return m
}

func verify(client kit.Client, m received) error {
	var given struct{ Secret string }
	client.Do(http.MethodGet, "/v1/webhook-secret", nil).Want(http.StatusOK).Into(&given)
	verifier, err := standardwebhooks.NewWebhook(given.Secret)
	kit.Check(client.T, err)
	return verifier.Verify(m.body, m.header)
}

func webhookCounts(client kit.Client) map[string]int {
	var queue struct{ Counts map[string]int }
	client.Do(http.MethodGet, "/v1/queues/webhook", nil).Want(http.StatusOK).Into(&queue)
	return queue.Counts
}

// wantNoMore waits until no message is on its way, and fails if one has not been read.
func (r *receiver) wantNoMore(client kit.Client) {
	r.t.Helper()
	kit.Eventually(r.t, "no message is on its way", func() bool {
		counts := webhookCounts(client)
		return counts["queued"]+counts["running"] == 0
	})
	if len(r.messages) > 0 {
		r.t.Errorf("%d more messages came, the first %s", len(r.messages), (<-r.messages).body)
	}
}
