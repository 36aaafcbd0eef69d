package spans

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel/trace"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeaws"
	"github.com/sluiceq/sluice/infra/test/kit/fakecollector"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
)

func recorder(t *testing.T, settings config.Traces) *Recorder {
	r := kit.Must(New(settings, &secret.Resolver{}))
	t.Cleanup(r.Close)
	return r
}

func (r *Recorder) flushOne(name string) {
	r.Begin(trace.SpanContext{}, trace.SpanID{}, name).End()
	r.Flush()
}

type lockedLog struct {
	sync.Mutex
	bytes.Buffer
}

func (l *lockedLog) Write(line []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.Buffer.Write(line)
}

func TestAFailureIsFollowedByAPauseAndOnlyAPassingOneKeepsItsSpans(t *testing.T) {
	var log lockedLog
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	for status, kept := range map[int]int{http.StatusServiceUnavailable: 1, http.StatusUnauthorized: 0, http.StatusTemporaryRedirect: 0} {
		collector := fakecollector.Start(t)
		collector.Break(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/v1/traces")
			http.Error(w, "hush", status)
		})
		r := recorder(t, config.Traces{URL: collector.URL + "/v1/traces?key=hush", Headers: "Key=hush"})
		r.flushOne("first")
		collector.Break(nil)
		r.flushOne("second")
		collector.Await(t, 1, "second")
		if got := len(collector.Spans("first")); got != kept || len(collector.Requests()) != 2 {
			t.Errorf("after a %d the span came %d times, in %d requests", status, got, len(collector.Requests()))
		}
	}
	recorder(t, config.Traces{URL: "http://me:hush@" + kit.HoldPort(t).Addr + "/hush?key=hush"}).flushOne("lost")
	log.Lock()
	defer log.Unlock()
	if text := log.String(); strings.Contains(text, "hush") || !strings.Contains(text, "it answered 401") || !strings.Contains(text, "refused") {
		t.Errorf("the log is\n%s", text)
	}
}

func TestSpansForACollectorThatIsAwayTakeBoundedMemory(t *testing.T) {
	r := recorder(t, config.Traces{URL: "http://" + kit.HoldPort(t).Addr})
	const size = 100 << 10
	for range 2 * mostKeptBytes / size {
		r.flushOne(strings.Repeat("n", size))
	}
	kit.Check(t, r.collector.turn.Acquire(t.Context(), 1))
	defer r.collector.turn.Release(1)
	if kept := len(r.collector.unsent); kept < mostKeptBytes || kept > mostKeptBytes+2*size {
		t.Errorf("it keeps %d bytes", kept)
	}
}

func TestTheStandardSettingsShapeTheRequest(t *testing.T) {
	t.Setenv("OTEL_SERVICE_NAME", "shop-queue")
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=test")
	fakeaws.Serve(t, fakeaws.Services{"secretsmanager": func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{"SecretString": "Authorization=Basic a2V5=,X-Team=a%2Cb\n"}`))
	}})
	collector := &fakecollector.Server{}
	own, text := kit.LoopbackCertificate()
	server := httptest.NewUnstartedServer(collector)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{own}, ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	certificate := kit.TempFile(t, "certificate.pem", text)
	key := kit.TempFile(t, "key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: kit.Must(x509.MarshalPKCS8PrivateKey(own.PrivateKey))}))

	recorder(t, config.Traces{URL: server.URL, HeadersSecret: "otlp", Gzip: true, Certificate: certificate, ClientCertificate: certificate, ClientKey: key}).flushOne("one")
	span, header := collector.Await(t, 1, "one")[0], collector.Requests()[0]
	if span.Attributes["service.name"] != "shop-queue" || span.Attributes["deployment.environment.name"] != "test" ||
		header.Get("Authorization") != "Basic a2V5=" || header.Get("X-Team") != "a,b" || header.Get("Content-Encoding") != "gzip" {
		t.Errorf("got %+v with %v", span, header)
	}

	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "test")
	for want, settings := range map[string]config.Traces{
		"OTEL_EXPORTER_OTLP_CERTIFICATE: open absent": {Certificate: "absent"}, "has no PEM certificate": {Certificate: key},
		"OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE": {ClientCertificate: key, ClientKey: key}, "OTEL_RESOURCE_ATTRIBUTES": {},
	} {
		if _, err := New(settings, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
