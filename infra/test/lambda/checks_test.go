//go:build linux

package lambda

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go/encoding/cbor"

	"github.com/sluiceq/sluice/infra/test/checks"
	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
	"github.com/sluiceq/sluice/infra/test/kit/restapi"
)

// throwaway is make test-aws's stack on the stand-in, with its own functions. topicRefuses
// has CloudWatch fail to notify.
func throwaway(t *testing.T, topicRefuses *atomic.Bool) checks.Deployment {
	kit.Needs(t, "ffmpeg", "ffmpeg")
	programs := t.TempDir()
	kit.Check(t, kit.Build(programs, "-tags=lambda.norpc", "./infra/test/throwaway/functions/..."))
	log := kit.Must(os.Create(filepath.Join(t.TempDir(), "log")))
	logged := func() []byte { return kit.Must(os.ReadFile(log.Name())) }
	host := lambdahost.Start(log)
	peer := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		reply := kit.Must(host.Invoke("peer", kit.Encode(restapi.Event(r, "/{proxy+}", nil))))
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, kit.Decode[events.APIGatewayProxyResponse](t, reply).Body)
	})
	c := deployed(t, map[string]string{
		"SLUICE_CONFIG": kit.TempFile(t, "sluice.yaml", checks.Config("peer", "me@example.com")),
		"LLM_URL":       peer + "/v1", "SLUICE_ALLOW_NETS": "127.0.0.1", "SLUICE_LEASE": "3s",
	})
	c.host = host
	host.Add(lambdahost.Function{Name: "peer", Binary: filepath.Join(programs, "peer"), Timeout: time.Minute})
	for name, main := range mains {
		env := append(c.environment(name, c.dir), "PATH="+os.Getenv("PATH"))
		host.Add(lambdahost.Function{Name: name, Binary: filepath.Join(programs, main), Env: env, Timeout: 15 * time.Minute})
	}
	host.Schedule("Reaper", time.Second)

	c.services.HandleFunc("POST /2015-03-31/functions/peer/invocations", func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(kit.Must(host.Invoke("peer", kit.Must(io.ReadAll(r.Body)))))
	})
	c.services.HandleFunc("POST /v2/email/outbound-emails", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"MessageId": "1"}`)
	})
	// Each alarm rings for what its metric would have counted.
	c.services.HandleFunc("POST /service/{service}/operation/{operation}", cloudWatch(topicRefuses, map[string]func() bool{
		"WorkerErrors": func() bool {
			return slices.ContainsFunc(host.Invocations("Worker"), func(i lambdahost.Invocation) bool { return i.Outcome == lambdahost.Crashed })
		},
		"DeadLetters": func() bool { return regexp.MustCompile(`"Failed":[1-9]`).Match(logged()) },
	}))
	d := checks.Deployment{
		URL: c.gateway().URL, Key: adminKey, Patience: kit.Patience, Peer: peer, Mail: true, Video: true,
		AWS:          aws.Config{Region: "us-east-1", BaseEndpoint: &c.url, Credentials: aws.AnonymousCredentials{}},
		WorkerErrors: "WorkerErrors", DeadLetters: "DeadLetters",
	}
	t.Cleanup(func() {
		if host.Close(); t.Failed() {
			t.Logf("%s", logged())
		}
		log.Close()
	})
	return d
}

func cloudWatch(topicRefuses *atomic.Bool, rings map[string]func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		reply := cbor.Map{}
		if r.PathValue("operation") == "DescribeAlarmHistory" {
			summary := map[bool]cbor.String{false: "Successfully executed action", true: "Failed to execute action"}[topicRefuses.Load()]
			reply["AlarmHistoryItems"] = cbor.List{cbor.Map{"HistorySummary": summary}}
		} else if name := kit.Must(cbor.Decode(kit.Must(io.ReadAll(r.Body)))).(cbor.Map)["AlarmNames"].(cbor.List)[0].(cbor.String); rings[string(name)]() {
			reply["MetricAlarms"] = cbor.List{cbor.Map{"StateUpdatedTimestamp": &cbor.Tag{ID: 1, Value: cbor.Uint(time.Now().Unix())}}}
		}
		w.Header().Set("Smithy-Protocol", "rpc-v2-cbor")
		_, _ = w.Write(cbor.Encode(reply))
	}
}

// spoiled stands in front of the API. Its jobs all return one wrong file and lose no worker, and it gives no 204.
func spoiled(t *testing.T, api string) string {
	junk := kit.Serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "junk") })
	spoil := strings.NewReplacer(`"result":`, `"result":{"url":"`+junk+`"},"was":`, "worker_lost", "timeout")
	proxy := httputil.NewSingleHostReverseProxy(kit.Must(url.Parse(api)))
	proxy.ModifyResponse = func(r *http.Response) error {
		if r.StatusCode == http.StatusNoContent {
			r.StatusCode = http.StatusOK
		} else if r.Header.Get("Content-Type") == "application/json" {
			r.Header.Del("Content-Length")
			defer r.Body.Close()
			r.Body = io.NopCloser(strings.NewReader(spoil.Replace(string(kit.Must(io.ReadAll(r.Body))))))
		}
		return nil
	}
	return kit.Serve(t, proxy.ServeHTTP)
}

func report(ctx context.Context, d checks.Deployment, list []checks.Check) (string, error) {
	var lines bytes.Buffer
	err := d.Run(ctx, &lines, list)
	return lines.String(), err
}

func TestChecksOfAThrowawayStackPassAndEachCanFail(t *testing.T) {
	t.Parallel()
	var topicRefuses atomic.Bool
	d := throwaway(t, &topicRefuses)

	hasty := d
	hasty.Patience = time.Second
	quiet := slices.DeleteFunc(hasty.All(), func(c checks.Check) bool { return c.Name != "the alarm on worker errors" })
	if lines, _ := report(t.Context(), hasty, quiet); !strings.Contains(lines, "WorkerErrors did not ring") {
		t.Errorf("before any worker has died:\n%s", lines)
	}

	lines, err := report(t.Context(), d, d.All())
	if err != nil || !strings.HasSuffix(lines, " 0 failed, 0 skipped\n") {
		t.Fatalf("%v\n%s", err, lines)
	}
	// The API lists its kinds when it is given one that it does not know.
	unknown := kit.Client{T: t, URL: d.URL, Key: d.Key}.Do(http.MethodPost, "/v1/jobs", `{"kind":"none","input":1}`).Refused(http.StatusUnprocessableEntity)
	kinds := regexp.MustCompile(`\b[a-z]+\.[a-z]+\b`).FindAllString(unknown.Detail, -1)
	if len(kinds) < 8 || slices.ContainsFunc(kinds, func(kind string) bool { return !strings.Contains(lines, "ok    "+kind+" ") }) {
		t.Errorf("not each of the kinds in %q was tried:\n%s", unknown.Detail, lines)
	}

	for key, want := range map[string]string{adminKey: "2 passed, 0 failed", "wrong": "401 Unauthorized: set SLUICE_KEY"} {
		smoke := exec.Command(filepath.Join(binaries, "smoke"), d.URL+"/")
		smoke.Env = append(os.Environ(), "SLUICE_KEY="+key)
		if output, err := smoke.CombinedOutput(); !strings.Contains(string(output), want) || (err == nil) != (key == adminKey) {
			t.Errorf("smoke with the key %s: %v\n%s", key, err, output)
		}
	}

	topicRefuses.Store(true)
	d.URL = spoiled(t, d.URL)
	lines, err = report(t.Context(), d, d.All())
	if err == nil || !strings.Contains(lines, "\n0 passed") {
		t.Errorf("%v\n%s", err, lines)
	}
	for _, reason := range []string{"not its input", "gets no 204", `without "pong`, "not a whole MP4", "no worker of it was lost", "told no one"} {
		if !strings.Contains(lines, reason) {
			t.Errorf("no check says %q:\n%s", reason, lines)
		}
	}
}

func TestSmokeFailsWhereStreamsAreBuffered(t *testing.T) {
	t.Parallel()
	// The emulator is such a place.
	c := deployed(t, nil)
	d := checks.Deployment{URL: c.gateway().URL, Key: adminKey, Patience: 30 * time.Second}
	if lines, _ := report(t.Context(), d, d.Smoke()[1:]); !strings.Contains(lines, "buffers the stream") {
		t.Error(lines)
	}
}
