package gateway

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/sluiceq/sluice/infra/test/kit"
)

const (
	plainEvent  = `{"httpMethod":"GET","resource":"/{proxy+}","path":"/x","pathParameters":{"proxy":"x"}}`
	streamEvent = `{"httpMethod":"GET","resource":"/v1/jobs/{id}/events","path":"/v1/jobs/j1/events",
		"pathParameters":{"id":"j1"},"stageVariables":{"streams":"POST/other,GET/v1/jobs/id/events"}}`
)

func invoke[Reply any](t *testing.T, ctx context.Context, event string, h http.HandlerFunc) Reply {
	t.Helper()
	out, err := Handler(h, nil)(ctx, json.RawMessage(event))
	kit.Check(t, err)
	typed, ok := out.(Reply)
	if !ok {
		t.Fatalf("the reply is a %T, want a %T", out, typed)
	}
	return typed
}

type streamed = *events.APIGatewayProxyStreamingResponse

func received(t *testing.T, event string) (r *http.Request) {
	t.Helper()
	invoke[reply](t, t.Context(), event, func(_ http.ResponseWriter, got *http.Request) { r = got })
	return r
}

func TestPathLosesItsPrefixAndIsDecodedOnce(t *testing.T) {
	t.Parallel()
	rest := func(path, proxy, asked string) string {
		return `{"httpMethod":"GET","resource":"/{proxy+}","path":"` + path + `","pathParameters":{"proxy":"` + proxy +
			`"},"requestContext":{"stage":"prod","path":"` + asked + `"}}`
	}
	v2 := func(path, stage string) string {
		return `{"version":"2.0","rawPath":"` + path + `","requestContext":{"stage":"` + stage + `","http":{"method":"GET"}}}`
	}
	for name, c := range map[string]struct{ event, path, prefix string }{
		"stage":                    {rest("/v1/jobs", "v1/jobs", "/prod/v1/jobs"), "/v1/jobs", "/prod"},
		"doubled slash":            {rest("/v1/jobs", "v1/jobs", "/prod//v1/jobs"), "/v1/jobs", "/prod"},
		"custom domain":            {rest("/v1/jobs", "v1/jobs", "/v1/jobs"), "/v1/jobs", ""},
		"base path":                {rest("/a/b/v1/jobs", "v1/jobs", "/a/b/v1/jobs"), "/v1/jobs", "/a/b"},
		"base path like the route": {rest("/v1/v1/jobs", "v1/jobs", "/v1/v1/jobs"), "/v1/jobs", "/v1"},
		"trailing slash":           {rest("/q/ui/", "ui", "/q/ui/"), "/ui/", "/q"},
		"job key":                  {rest("/llm/result/job:ab", "llm/result/job:ab", "/prod/llm/result/job:ab"), "/llm/result/job:ab", "/prod"},
		"escaped job key":          {rest("/r/job%3Aab", "r/job%3Aab", "/prod/r/job%3Aab"), "/r/job:ab", "/prod"},
		"Korean and plus":          {rest("/q/t/%ED%95%9C+%2541", "t/한+%41", "/q/t/%ED%95%9C+%2541"), "/t/한+%41", "/q"},
		"sam local":                {rest("/t/100%", "t/100%", "/{proxy+}"), "/t/100%", ""},
		"root":                     {`{"httpMethod":"GET","resource":"/","path":"/q","requestContext":{"path":"/q"}}`, "/", "/q"},
		"named parameter": {`{"httpMethod":"POST","resource":"/v1/jobs/{id}/{proxy+}","path":"/q/v1/jobs/j/cancel",
			"pathParameters":{"id":"j","proxy":"cancel"},"requestContext":{"path":"/q/v1/jobs/j/cancel"}}`, "/v1/jobs/j/cancel", "/q"},
		"v2 stage":            {v2("/prod/t/한%41", "prod"), "/t/한%41", "/prod"},
		"v2 default stage":    {v2("/v1/jobs", "$default"), "/v1/jobs", ""},
		"v2 path like stages": {v2("/products", "prod"), "/products", ""},
	} {
		r := received(t, c.event)
		if prefix := r.Header.Get("X-Forwarded-Prefix"); r.URL.Path != c.path || prefix != c.prefix {
			t.Errorf("%s: path %q after %q, want %q after %q", name, r.URL.Path, prefix, c.path, c.prefix)
		}
	}
}

func TestEscapedSlashStaysInItsSegment(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.HandleFunc("/t/{name}", func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.PathValue("name")) })
	out := invoke[reply](t, t.Context(),
		`{"httpMethod":"GET","resource":"/{proxy+}","path":"/t/a%2Fb","pathParameters":{"proxy":"t/a%2Fb"}}`, mux.ServeHTTP)
	if out.Body != "a/b" {
		t.Errorf("got %+v", out)
	}
}

func TestQueryKeepsRepeatsAndText(t *testing.T) {
	t.Parallel()
	for _, event := range []string{
		`{"httpMethod":"GET","path":"/","queryStringParameters":{"s":"b","p":"1+1 은 %41&"},
			"multiValueQueryStringParameters":{"s":["a","b"],"p":["1+1 은 %41&"]}}`,
		`{"version":"2.0","rawPath":"/","rawQueryString":"s=a&s=b&p=1%2B1+%EC%9D%80%20%2541%26",
			"queryStringParameters":{"s":"a,b"},"requestContext":{"http":{"method":"GET"}}}`,
	} {
		q := received(t, event).URL.Query()
		if !reflect.DeepEqual(q["s"], []string{"a", "b"}) || q.Get("p") != "1+1 은 %41&" {
			t.Errorf("got %q from %s", q, event)
		}
	}
}

func TestCallerCannotChooseThePublicAddress(t *testing.T) {
	t.Parallel()
	r := received(t, `{"httpMethod":"GET","path":"/x","headers":{"authorization":"Bearer k","accept":"b"},
		"multiValueHeaders":{"accept":["a","b"],"host":["other.test"],"x-forwarded-host":["other.test"],
			"x-forwarded-proto":["ftp"],"x-forwarded-prefix":["/other"]},
		"requestContext":{"domainName":"api.test","path":"/prod/x"}}`)
	want := http.Header{
		"Authorization": {"Bearer k"}, "Accept": {"a", "b"},
		"X-Forwarded-Proto": {"https"}, "X-Forwarded-Prefix": {"/prod"},
	}
	if r.Host != "api.test" || !reflect.DeepEqual(r.Header, want) {
		t.Errorf("host %q, header %v", r.Host, r.Header)
	}
}

func TestSAMLocalLinksAreHTTP(t *testing.T) {
	t.Setenv("AWS_SAM_LOCAL", "true")
	if proto := received(t, plainEvent).Header.Get("X-Forwarded-Proto"); proto != "http" {
		t.Errorf("got %q", proto)
	}
}

func TestBinaryBodySurvivesBothWays(t *testing.T) {
	t.Parallel()
	encoded := base64.StdEncoding.EncodeToString([]byte{0xff, 0, 0x89, 'P'})
	out := invoke[reply](t, t.Context(), `{"httpMethod":"POST","path":"/","isBase64Encoded":true,"body":"`+encoded+`"}`,
		func(w http.ResponseWriter, r *http.Request) {
			if r.ContentLength != 4 {
				t.Errorf("content length %d", r.ContentLength)
			}
			w.WriteHeader(http.StatusCreated)
			_, _ = io.Copy(w, r.Body)
		})
	if out.Status != http.StatusCreated || !out.IsBase64 || out.Body != encoded {
		t.Errorf("got %+v", out)
	}
}

func TestHTTPAPIGetsItsOwnHeaderFormat(t *testing.T) {
	t.Parallel()
	out := invoke[reply](t, t.Context(), `{"version":"2.0","rawPath":"/","requestContext":{"http":{"method":"GET"}}}`,
		func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Vary"] = []string{"Origin", "Accept"}
			w.Header().Set("Set-Cookie", "a=1")
		})
	want := reply{Status: http.StatusOK, Headers: map[string]string{"Vary": "Origin, Accept"}, Cookies: []string{"a=1"}}
	if !reflect.DeepEqual(out, want) {
		t.Errorf("got %+v", out)
	}
}

func TestBufferedReplyAlwaysFitsLambda(t *testing.T) {
	t.Parallel()
	for size, status := range map[int]int{maxText: 200, maxText + 1: 200, maxBody: 200, maxBody + 1: 500} {
		out := invoke[reply](t, t.Context(), plainEvent, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(bytes.Repeat([]byte{1}, size))
		})
		if wire, _ := json.Marshal(out); out.Status != status || len(wire) > 6<<20 {
			t.Errorf("%d bytes: status %d in %d bytes", size, out.Status, len(wire))
		}
	}
}

func TestOtherEventsAreRefused(t *testing.T) {
	t.Parallel()
	for _, event := range []string{`{}`, `[]`, `{"httpMethod":"POST","isBase64Encoded":true,"body":"!"}`} {
		if out, err := Handler(http.NotFoundHandler(), nil)(t.Context(), json.RawMessage(event)); err == nil {
			t.Errorf("%s gave %+v", event, out)
		}
	}
}

func TestRequestEndsBeforeItsGatewayAndInvocation(t *testing.T) {
	t.Parallel()
	var deadline time.Time
	h := func(_ http.ResponseWriter, r *http.Request) { deadline, _ = r.Context().Deadline() }
	end := time.Now().Add(15 * time.Minute)
	ctx, cancel := context.WithDeadline(t.Context(), end)
	defer cancel()

	invoke[reply](t, ctx, plainEvent, h)
	if left := time.Until(deadline); left >= 29*time.Second || deadline.IsZero() {
		t.Errorf("a buffered request has %v", left)
	}
	defer invoke[streamed](t, ctx, streamEvent, h).Close()
	if margin := end.Sub(deadline); margin <= 0 || margin > maxMargin {
		t.Errorf("a stream ends %v before its invocation", margin)
	}
}

func TestOnlyListedRoutesStream(t *testing.T) {
	t.Parallel()
	for _, event := range []string{
		strings.Replace(streamEvent, `"httpMethod":"GET"`, `"httpMethod":"OPTIONS"`, 1),
		strings.Replace(streamEvent, `"streams"`, `"other"`, 1),
	} {
		out := invoke[reply](t, t.Context(), event, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "a")
			w.(http.Flusher).Flush()
			_, _ = io.WriteString(w, "b")
		})
		if out.Body != "ab" {
			t.Errorf("got %+v", out)
		}
	}
}

func TestFlushedBytesArriveWhileTheHandlerRuns(t *testing.T) {
	t.Parallel()
	read := make(chan struct{})
	out := invoke[streamed](t, t.Context(), streamEvent, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "first\n")
		w.(http.Flusher).Flush()
		<-read
		if r.Context().Err() == nil {
			_, _ = io.WriteString(w, "last")
		}
	})
	defer out.Close()
	wire := bufio.NewReader(out)
	first, _ := wire.ReadString('\n')
	close(read)
	last, err := io.ReadAll(wire)
	want := `{"statusCode":200,"multiValueHeaders":{"Content-Type":["text/event-stream"]}}` + strings.Repeat("\x00", 8) + "first\n"
	if first != want || string(last) != "last" || err != nil {
		t.Errorf("got %q, then %q, %v", first, last, err)
	}
}

func TestStreamPassesTheBufferedLimit(t *testing.T) {
	t.Parallel()
	out := invoke[streamed](t, t.Context(), streamEvent, func(w http.ResponseWriter, _ *http.Request) {
		for range 8 << 10 {
			_, _ = w.Write(make([]byte, 1<<10))
		}
	})
	defer out.Close()
	if n, err := io.Copy(io.Discard, out.Body); n != 8<<20 || err != nil {
		t.Errorf("got %d bytes, %v", n, err)
	}
}

func TestClosingAStreamStopsItsHandler(t *testing.T) {
	t.Parallel()
	stopped := false
	out := invoke[streamed](t, t.Context(), streamEvent, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		stopped = true
	})
	if err := out.Close(); err != nil || !stopped {
		t.Errorf("stopped: %v, %v", stopped, err)
	}
}

func TestWriteThatTheRuntimeDoesNotTakeEndsAtItsDeadline(t *testing.T) {
	t.Parallel()
	failed := make(chan error)
	invoke[streamed](t, t.Context(), streamEvent, func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Millisecond))
		_, err := w.Write(make([]byte, 1<<20))
		failed <- err
	})
	if <-failed == nil {
		t.Error("the write succeeded")
	}
}

func TestPanicIsA500OrACutStream(t *testing.T) {
	t.Parallel()
	early := func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "half")
		panic(http.ErrAbortHandler)
	}
	if out := invoke[reply](t, t.Context(), plainEvent, early); out.Status != 500 || strings.Contains(out.Body, "half") {
		t.Errorf("buffered: %+v", out)
	}
	out := invoke[streamed](t, t.Context(), streamEvent, early)
	if body, _ := io.ReadAll(out.Body); out.StatusCode != http.StatusInternalServerError || !json.Valid(body) {
		t.Errorf("before a flush: %d %s", out.StatusCode, body)
	}
	out = invoke[streamed](t, t.Context(), streamEvent, func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})
	if _, err := io.ReadAll(out.Body); err == nil {
		t.Error("after a flush, the stream ended as if whole")
	}
}
