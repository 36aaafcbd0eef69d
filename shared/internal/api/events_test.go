package api_test

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

// sseReader reads a job's events as an EventSource does, without a key.
type sseReader struct{ *kit.Stream }

func sseOpen(t *testing.T, url, lastID string) sseReader {
	t.Helper()
	return sseReader{kit.Client{T: t}.Follow(url, lastID)}
}

// next gives an event's name and data, a comment, or "end".
func (r sseReader) next() string {
	r.T.Helper()
	if e, more := r.Next(); more {
		return strings.TrimSpace(e.Comment + e.Name + " " + e.Data)
	}
	return "end"
}

// want reads the next events, but for keep-alives and states that are not final. Each must hold its text.
func (r sseReader) want(texts ...string) {
	r.T.Helper()
	for len(texts) > 0 {
		switch event := r.next(); {
		case strings.Contains(event, texts[0]):
			texts = texts[1:]
		case event != "keep-alive" && !strings.Contains(event, `"state":"queued"`) && !strings.Contains(event, `"state":"running"`):
			r.T.Fatalf("got the event %s, want %s", event, texts[0])
		}
	}
}

func sseDelta(text string) string { return `delta {"text":` + strconv.Quote(text) + `}` }

func TestDeltasReachEarlyLateAndResumingReaders(t *testing.T) {
	t.Parallel()
	live := make(puppetStrings)
	server := startKeyed(t, nil, live.kind())
	url := server.Submit(puppetLiveJob).EventsURL
	early, leaving := sseOpen(t, url, ""), sseOpen(t, url, "not an id")
	live.say(t, "안녕", "two\n\nlines")
	early.want(`"state":"running","attempt":1`, sseDelta("안녕"), sseDelta("two\n\nlines"))
	leaving.want(sseDelta("안녕"))
	leaving.Close()

	live.pull(t, func(run job.Run) (bool, error) {
		run.Progress(0.5)
		return false, nil
	})
	early.want(`progress {"progress":0.5}`)
	resumed := sseOpen(t, url, leaving.LastID)
	resumed.want(sseDelta("two\n\nlines"), "progress")
	live.say(t, "last")
	live.end(t, nil)
	ending := []string{sseDelta("last"), `progress {"progress":1}`, `"state":"done","attempt":1,"result":"finished"}`, "end"}
	early.want(ending...)
	resumed.want(ending...)
	sseOpen(t, url, "").want(append([]string{sseDelta("안녕"), sseDelta("two\n\nlines")}, ending...)...)

	server.As("").Do(http.MethodGet, strings.TrimPrefix(url, server.URL), nil, "Last-Event-ID", early.LastID).Want(http.StatusNoContent)
}

func TestNewAttemptResetsPresentAndReturningReaders(t *testing.T) {
	t.Parallel()
	live := make(puppetStrings)
	server := startKeyed(t, nil, live.kind())
	submitted := server.Submit(puppetLiveJob)
	present := sseOpen(t, submitted.EventsURL, "")
	live.say(t, "first try")
	present.want(sseDelta("first try"))
	firstTry := present.LastID

	live.end(t, errors.New("it broke"))
	live.say(t, "second try")
	live.end(t, nil)
	ending := []string{"reset {}", sseDelta("second try"), `"state":"done","attempt":2`, "end"}
	present.want(ending...)
	sseOpen(t, submitted.EventsURL+"&last_event_id="+firstTry, "").want(ending...)
	sseOpen(t, submitted.EventsURL, "").want(ending[1:]...)
}

func TestLateReaderGetsEveryDeltaOfALongStreamInOrder(t *testing.T) {
	t.Parallel()
	live := make(puppetStrings)
	server := startKeyed(t, nil, live.kind())
	submitted := server.Submit(puppetLiveJob)
	var texts, events []string
	for i := range 1500 {
		texts, events = append(texts, strconv.Itoa(i)), append(events, sseDelta(strconv.Itoa(i)))
	}
	live.say(t, texts...)
	live.end(t, nil)
	server.Await(submitted.ID, job.Done)
	sseOpen(t, submitted.EventsURL, "").want(slices.Concat(events, []string{`"state":"done"`, "end"})...)
}

func TestStreamedChatArrivesAsDeltasThenItsWholeResult(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	submitted := server.Submit(`{"kind":"llm.chat","input":{"model":"m","stream":true,"messages":[{"role":"user","content":"hi"}]}}`)
	sseOpen(t, submitted.EventsURL, "").want(sseDelta("Hello "), sseDelta("there"), `"content":"Hello there"`, "end")
}

func TestQuietStreamIsKeptAliveAndEndsWithItsJob(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	cancelled, deleted := server.Submit(heldJob()), server.Submit(heldJob())
	ofCancelled, ofDeleted := sseOpen(t, cancelled.EventsURL, ""), sseOpen(t, deleted.EventsURL, "")
	ofCancelled.want(`"waiting":{"reason":"scheduled"`, "keep-alive")
	server.Do(http.MethodPost, "/v1/jobs/"+cancelled.ID+"/cancel", nil).Want(http.StatusOK)
	server.Do(http.MethodDelete, "/v1/jobs/"+deleted.ID, nil).Want(http.StatusNoContent)
	ofCancelled.want(`"state":"cancelled"`, "end")
	ofDeleted.want("the job was deleted", "end")

	// Having seen it end does not hide what follows a retry.
	server.Do(http.MethodPost, "/v1/jobs/"+cancelled.ID+"/retry", nil).Want(http.StatusOK)
	sseOpen(t, cancelled.EventsURL, ofCancelled.LastID).want("state ")
}

func TestStreamsAreCappedAcrossProcesses(t *testing.T) {
	t.Parallel()
	var settings config.Settings
	server := startKeyed(t, func(s *config.Settings) {
		s.File.MaxStreams, s.Lease = 1, 3*time.Second
		settings = *s
	})
	other := testapp.Start(t, settings)
	held, ended := server.Submit(heldJob()), cancelledJobID(server.Client)
	open := sseOpen(t, held.EventsURL, "")
	open.want("keep-alive") // Several leases have passed.

	refused := other.Do(http.MethodGet, "/v1/jobs/"+held.ID+"/events", nil)
	if p := refused.RefusedFor(http.StatusTooManyRequests, ""); p.Code != "max_streams" || refused.Header.Get("Retry-After") == "" {
		t.Errorf("refused with %+v and %v", p, refused.Header)
	}
	other.Do(http.MethodHead, "/v1/jobs/"+held.ID+"/events", nil).Want(http.StatusOK)
	other.Do(http.MethodGet, "/v1/jobs/"+ended+"/events", nil).Want(http.StatusOK)
	open.Close()
	kit.Eventually(t, "the slot is free", func() bool {
		response, err := http.Get(strings.Replace(held.EventsURL, server.URL, other.URL, 1))
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}

func TestEventsLinkOpensOnlyItsJobsEvents(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	id, other := cancelledJobID(server.Client), cancelledJobID(server.Client)
	link, nobody := strings.TrimPrefix(server.Job(id).EventsURL, server.URL), server.As("")
	if events := string(nobody.Do(http.MethodGet, link, nil).Want(http.StatusOK).Body); strings.Contains(events, "held") {
		t.Errorf("the events show the input: %s", events)
	}
	for _, altered := range []string{strings.Replace(link, id, other, 1), strings.Replace(link, "expires=", "expires=9", 1), link + "0", link[:len(link)-64]} {
		nobody.Do(http.MethodGet, altered, nil).RefusedFor(http.StatusForbidden, "")
	}
	nobody.Do(http.MethodGet, strings.Replace(link, "/events", "", 1), nil).RefusedFor(http.StatusUnauthorized, "")
}
