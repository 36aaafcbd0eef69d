// Package webhooks delivers callbacks and alerts as Standard
// Webhooks. The queue makes each message a job; these kinds run those jobs.
package webhooks

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"reflect"
	"strconv"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/access"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// maxDrainBytes is read of a reply, so that its connection can be used again.
const maxDrainBytes = 4 << 10

// waits lie between the twelve attempts that the queue gives a message. They add up to a day.
var waits = []time.Duration{
	5 * time.Second, 30 * time.Second, 2 * time.Minute, 5 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 4 * time.Hour, 7 * time.Hour, 10 * time.Hour,
}

// backoff adds up to a tenth, so that a receiver that comes back is not hit by all its messages at once.
func backoff(attempt int) time.Duration {
	wait := waits[min(max(attempt, 1), len(waits))-1]
	return wait + rand.N(wait/10)
}

// message is the body of a webhook.
type message[Type ~string, Data any] struct {
	Type      Type      `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Text      string    `json:"text,omitempty" doc:"Of an alert: what Slack and its like show"`
	Data      Data      `json:"data"`
}

// Callbacks gives the type of each callback's body, by its subject.
func Callbacks() map[string]reflect.Type {
	return map[string]reflect.Type{
		"Job": reflect.TypeFor[jobCallback](), "Batch": reflect.TypeFor[batchCallback](), "Graph": reflect.TypeFor[graphCallback](),
	}
}

// receipt is the result of a delivery.
type receipt struct {
	Status int `json:"status"`
}

// Sender delivers callbacks and alerts.
type Sender struct {
	Jobs    submit.Reader
	Access  *access.Store
	Secrets *secret.Resolver
	Alerts  config.Alerts
	// Namespace names the deployment in an alert.
	Namespace string
	// PublicURL is the API's address in links.
	PublicURL string

	guarded, trusted *http.Client
}

// Kinds returns the kinds that deliver messages. Callers' URLs are called with guarded.
func (s *Sender) Kinds(guarded *http.Client) []job.Definition {
	// A redirect would hand a signed result to an address that the caller never named.
	s.guarded, s.trusted = new(*guarded), outbound.Trusted(0)
	s.guarded.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return []job.Definition{
		job.Kind[queue.Callback, receipt]{Name: queue.CallbackKind, Backoff: backoff, Run: s.callBack},
		job.Kind[queue.Alert, receipt]{Name: queue.AlertKind, Backoff: backoff, Run: s.alert},
		// It is there for its callback, which the queue sends once the graph's jobs are final.
		job.Kind[struct{}, struct{}]{Name: queue.GraphKind, Run: func(context.Context, job.Run, struct{}) (struct{}, error) { return struct{}{}, nil }},
	}
}

// post signs a message with the secret of scope, and sends it once.
func (s *Sender) post(ctx context.Context, run job.Run, client *http.Client, url, scope string, m any) (receipt, error) {
	key, err := s.Access.WebhookSecret(ctx, scope)
	if err != nil {
		return receipt{}, notSent(err)
	}
	request, err := signedRequest(ctx, url, run.ID(), key, m)
	if err != nil {
		return receipt{}, err
	}
	response, err := outbound.Do(client, request)
	if err != nil {
		return receipt{}, err
	}
	defer response.Body.Close()
	// The status has settled it, so a body that trickles must not turn a success into a timeout.
	defer time.AfterFunc(time.Second, func() { _ = response.Body.Close() }).Stop()
	_, _ = io.CopyN(io.Discard, response.Body, maxDrainBytes)
	return receipt{Status: response.StatusCode}, refusal(response, run.Attempt())
}

func signedRequest(ctx context.Context, url, id string, key []byte, m any) (*http.Request, error) {
	body, err := strictjson.Encode(m)
	if err != nil {
		return nil, err
	}
	signer, err := standardwebhooks.NewWebhookRaw(key)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := signer.Sign(id, now, body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		// That error would quote the URL, which can be secret.
		return nil, job.Permanent(job.Errorf("invalid_input", "the URL is not valid"))
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return request, nil
}

// refusal retries a 4xx too: a wrong secret or a missing route is often mended within the day.
func refusal(response *http.Response, attempt int) error {
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	answered := response.Request.URL.Host + " answered " + strconv.Itoa(status) + " " + http.StatusText(status)
	if status == http.StatusGone {
		return job.Permanent(job.Errorf("receiver_gone", "%s", answered))
	}
	err := job.Errorf("receiver_refused", "%s", answered)
	if status/100 == 3 {
		err = job.Errorf("bad_redirect", "%s, which is not followed; use the address that it leads to", answered)
	}
	// Retry-After only lengthens a wait, or a short one would use up the day's attempts in a minute.
	asked, _ := outbound.RetryAfter(response.Header)
	return job.RetryAfter(err, max(asked, backoff(attempt)))
}

// notSent is a failure of Sluice's own stores, which costs the receiver none of its attempts.
func notSent(err error) error {
	return &handler.Verdict{Err: job.Errorf("not_sent", "%v", err), Free: true, Wait: waits[0]}
}
