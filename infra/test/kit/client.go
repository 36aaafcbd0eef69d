package kit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

var overNetwork = &http.Transport{MaxIdleConnsPerHost: 64, Proxy: http.ProxyFromEnvironment}

// Client calls the API. Try and Call need no T. The other methods fail the test
// when they cannot do their work.
type Client struct {
	T        testing.TB
	URL, Key string
	// Transport, if not nil, takes the network's place.
	Transport http.RoundTripper
	// Patient repeats a request while Redis does not answer in time, as on a busy machine it
	// may not. Give each job an idempotency key: a submit that got 503 may have been stored.
	Patient bool
}

// Once is the same client, repeating nothing.
func (c Client) Once() Client {
	c.Patient = false
	return c
}

// As is the same client with another key.
func (c Client) As(key string) Client {
	c.Key = key
	return c
}

// open begins a request for a path, or for a whole link.
func (c Client) open(method, path string, body any, headers ...string) (*http.Response, error) {
	if strings.HasPrefix(path, "/") {
		path = c.URL + path
	}
	var content []byte
	switch body := body.(type) {
	case nil:
	case []byte:
		content = body
	case string:
		content = []byte(body)
	default:
		content = Encode(body)
	}
	request, err := http.NewRequest(method, path, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.Key != "" {
		request.Header.Set("Authorization", "Bearer "+c.Key)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return (&http.Client{Transport: cmp.Or[http.RoundTripper](c.Transport, overNetwork), Timeout: 2 * Patience}).Do(request)
}

// Try sends a request. body is nil, text or bytes to send as they are, or a
// value to send as JSON. headers are names and values in turn.
func (c Client) Try(method, path string, body any, headers ...string) (Reply, error) {
	for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		reply, err := c.send(method, path, body, headers...)
		late := reply.Status == http.StatusServiceUnavailable && bytes.Contains(reply.Body, []byte("redis_unavailable"))
		if !c.Patient || !late || time.Since(began) > Patience {
			return reply, err
		}
	}
}

func (c Client) send(method, path string, body any, headers ...string) (Reply, error) {
	began := time.Now()
	response, err := c.open(method, path, body, headers...)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return Reply{t: c.T, Status: response.StatusCode, Header: response.Header, Body: content, Took: time.Since(began)}, err
}

// Refusal is an answer other than a 2xx.
type Refusal struct{ Reply }

func (r *Refusal) Error() string {
	return fmt.Sprintf("%d %s: %.500s", r.Status, http.StatusText(r.Status), r.Body)
}

// Call is Try for a request that should succeed. It returns a *Refusal, or
// decodes the answer into out unless that is nil.
func (c Client) Call(method, path string, body, out any, headers ...string) error {
	reply, err := c.Try(method, path, body, headers...)
	if err != nil {
		return err
	}
	if reply.Status/100 != 2 {
		return &Refusal{reply}
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(reply.Body, out)
}

// Do is Try for a request that must get an answer.
func (c Client) Do(method, path string, body any, headers ...string) Reply {
	c.T.Helper()
	reply, err := c.Try(method, path, body, headers...)
	Check(c.T, err)
	return reply
}

// Get decodes what must be there.
func (c Client) Get(path string, into any) {
	c.T.Helper()
	c.Do(http.MethodGet, path, nil).Want(http.StatusOK).Into(into)
}

// Submit posts a job that must be accepted as new.
func (c Client) Submit(request any) (accepted job.Job) {
	c.T.Helper()
	c.Do(http.MethodPost, "/v1/jobs", request).Want(http.StatusAccepted).Into(&accepted)
	return accepted
}

// Job reads a job that must exist.
func (c Client) Job(id string) (found job.Job) {
	c.T.Helper()
	c.Get("/v1/jobs/"+id, &found)
	return found
}

// Await waits until a job is in a state. Another final state fails the test at once.
func (c Client) Await(id string, state job.State) (found job.Job) {
	c.T.Helper()
	Eventually(c.T, "job "+id+" is "+string(state), func() bool {
		c.T.Helper()
		if found = c.Job(id); found.State != state && found.State.Final() {
			c.T.Fatalf("want a job that is %s, got %.2000s", state, Encode(found))
		}
		return found.State == state
	})
	return found
}

// Pause holds a queue's jobs back, or lets them go again.
func (c Client) Pause(queue string, paused bool) {
	c.T.Helper()
	c.Do(http.MethodPatch, "/v1/queues/"+queue, map[string]bool{"paused": paused}).Want(http.StatusOK)
}

// Upload stores a file, and gives the source that names it in a job.
func (c Client) Upload(content any, headers ...string) (source string) {
	c.T.Helper()
	var file struct{ Source string }
	c.Do(http.MethodPost, "/v1/files", content, headers...).Want(http.StatusCreated).Into(&file)
	return file.Source
}

// Reply is a whole answer.
type Reply struct {
	t      testing.TB
	Status int
	Header http.Header
	Body   []byte
	Took   time.Duration
}

// Want fails the test unless the reply has the status.
func (r Reply) Want(status int) Reply {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("status %d, want %d: %.2000s", r.Status, status, r.Body)
	}
	return r
}

// Into decodes the reply's JSON.
func (r Reply) Into(value any) {
	r.t.Helper()
	if err := json.Unmarshal(r.Body, value); err != nil {
		r.t.Fatalf("%v in %.2000s", err, r.Body)
	}
}

// Problem is the body of a refusal.
type Problem struct {
	Status, Line        int
	Detail, Field, Code string
}

// Refused fails the test unless the reply is problem+json with the status, and
// a Retry-After where one is due.
func (r Reply) Refused(status int) (p Problem) {
	r.t.Helper()
	r.Want(status).Into(&p)
	if r.Header.Get("Content-Type") != "application/problem+json" || p.Status != status || p.Detail == "" {
		r.t.Fatalf("got %s %.600s, want a problem with status %d", r.Header.Get("Content-Type"), r.Body, status)
	}
	seconds, _ := strconv.Atoi(r.Header.Get("Retry-After"))
	if seconds < 1 && (status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests) {
		r.t.Errorf("a %d has the Retry-After %q", status, r.Header.Get("Retry-After"))
	}
	return p
}

// RefusedFor is Refused for a problem about one field, or about none.
func (r Reply) RefusedFor(status int, field string) Problem {
	r.t.Helper()
	p := r.Refused(status)
	if p.Field != field || !strings.HasPrefix(p.Detail, field) {
		r.t.Fatalf("got %.600s, want a problem about the field %q", r.Body, field)
	}
	return p
}

// Encode gives a value as JSON, with <, > and & as they are.
func Encode(value any) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(text.Bytes())
}

// Decode gives the value of JSON that must fit it.
func Decode[T any](t testing.TB, text []byte) (value T) {
	t.Helper()
	Reply{t: t, Body: text}.Into(&value)
	return value
}

// WithoutBlanks drops from decoded JSON the members that say nothing, which a client cannot tell from absent ones.
func WithoutBlanks(value any) any {
	items, _ := value.([]any)
	for i, item := range items {
		items[i] = WithoutBlanks(item)
	}
	members, _ := value.(map[string]any)
	for name, member := range members {
		if text := string(Encode(WithoutBlanks(member))); slices.Contains([]string{"null", `""`, "[]", "{}"}, text) {
			delete(members, name)
		}
	}
	return value
}
