// Package kinds_test posts each kind's documented example to a running Sluice.
package kinds_test

import (
	"bytes"
	"encoding/json"
	"image"
	"image/jpeg"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

// documentedUpload is the source that stands for an uploaded file in the docs.
const documentedUpload = "sluice://files/01KD3W5M2N"

var examples = map[string]struct {
	page string
	test func(t *testing.T, request string)
}{
	"echo":            {"guides/callbacks.md", echoGivesItsInput},
	"llm.chat":        {"guides/llm.md", chatIsAnswered},
	"llm.embed":       {"guides/llm.md", textsAreEmbedded},
	"llm.respond":     {"guides/llm.md", responseIsGiven},
	"llm.rerank":      {"guides/llm.md", textsAreRanked},
	"image.thumbnail": {"reference/kinds-media.md", photoIsScaled},
	"image.compose":   {"reference/kinds-media.md", posterIsDrawn},
	"video.transcode": {"reference/kinds-media.md", clipIsTranscoded},
	"http.request":    {"reference/kinds-messaging.md", endpointIsCalled},
	"email.send":      {"reference/kinds-messaging.md", mailArrivesWithItsAttachment},
	"lambda.invoke":   {"reference/kinds-messaging.md", uploadBecomesAReport},
}

func TestDocumentedExampleGoesFromSubmitToResult(t *testing.T) {
	t.Setenv("SHOP_AUTHORIZATION", "Bearer shop-token")
	t.Setenv("SLACK_WEBHOOK_URL", kit.Serve(t, http.NotFound))
	t.Setenv("OPENAI_API_KEY", "provider-key")
	for kind, example := range examples {
		t.Run(kind, func(t *testing.T) { example.test(t, kit.ExampleRequest(t, example.page, kind)) })
	}
}

func TestEveryBuiltInKindHasAnExample(t *testing.T) {
	var refusal struct{ Detail string }
	start(t, config.File{}).Do(http.MethodPost, "/v1/jobs", `{"input":{}}`).Want(http.StatusUnprocessableEntity).Into(&refusal)
	_, offered, _ := strings.Cut(refusal.Detail, "one of ")
	if tested := strings.Join(slices.Sorted(maps.Keys(examples)), ", "); offered != tested {
		t.Errorf("the kinds are %q, and the examples %q", offered, tested)
	}
}

func TestBadSourceFailsItsJobOnceWithTheCause(t *testing.T) {
	server, whole := start(t, config.File{}), photo(t)
	for source, code := range map[string]string{
		kit.Serve(t, http.NotFound):                                   "source_not_found",
		serveFile(t, whole[:len(whole)/2]):                            "invalid_image",
		server.Upload("<html>Hi</html>", "Content-Type", "image/png"): "unsupported_image",
	} {
		request := replace(t, kit.ExampleRequest(t, "reference/kinds-media.md", "image.thumbnail"), "https://example.com/photo.jpg", source)
		if failed := server.Await(server.Submit(request).ID, job.Failed); failed.Error.Code != code || len(failed.Attempts) != 1 {
			t.Errorf("got %+v after %d attempts, want %s after one", failed.Error, len(failed.Attempts), code)
		}
	}
}

func echoGivesItsInput(t *testing.T, request string) {
	var result struct{ Order int }
	finish(start(t, config.File{}), replace(t, request, "https://example.com/hooks/sluice", serveFile(t, nil)), &result)
	if result.Order != 1042 {
		t.Errorf("got %+v", result)
	}
}

type madeFile struct {
	job.File
	Width, Height int
}

// photo is a grey 4:3 JPEG.
func photo(t *testing.T) []byte {
	grey := image.NewGray(image.Rect(0, 0, 800, 600))
	grey.Pix = bytes.Repeat([]byte{128}, len(grey.Pix))
	var file bytes.Buffer
	kit.Check(t, jpeg.Encode(&file, grey, nil))
	return file.Bytes()
}

// drawFromPhoto wants a JPEG of a size, whose top left is the photo's grey.
func drawFromPhoto(t *testing.T, request string, size image.Point) {
	var result madeFile
	finish(start(t, config.File{}), replace(t, request, "https://example.com/photo.jpg", serveFile(t, photo(t))), &result)
	made, err := jpeg.Decode(bytes.NewReader(download(t, result.File, "image/jpeg")))
	kit.Check(t, err)
	if red, _, _, _ := made.At(20, 20).RGBA(); made.Bounds().Size() != size || image.Pt(result.Width, result.Height) != size || red>>8 < 124 || red>>8 > 132 {
		t.Errorf("the result is %+v, and its file %v with a corner of %v", result, made.Bounds(), made.At(20, 20))
	}
}

func photoIsScaled(t *testing.T, request string) { drawFromPhoto(t, request, image.Pt(400, 300)) }

func posterIsDrawn(t *testing.T, request string) {
	if !hasSystemFont("NanumGothic.ttf") {
		t.Skip("needs the Nanum fonts: apt-get install fonts-nanum")
	}
	drawFromPhoto(t, request, image.Pt(600, 800))
}

func clipIsTranscoded(t *testing.T, request string) {
	ffmpeg, path := kit.Needs(t, "ffmpeg", "ffmpeg"), filepath.Join(t.TempDir(), "clip.mov")
	if log, err := exec.Command(ffmpeg, "-f", "lavfi", "-i", "testsrc=s=1920x1080:r=2:d=1", "-preset", "ultrafast", path).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, log)
	}
	clip, err := os.ReadFile(path)
	kit.Check(t, err)
	var result madeFile
	finish(start(t, config.File{}), replace(t, request, "https://example.com/clip.mov", serveFile(t, clip)), &result)

	// A pipe cannot seek, so this also shows that the file is ready to stream.
	play := exec.Command(ffmpeg, "-xerror", "-i", "pipe:", "-f", "null", "-")
	play.Stdin = bytes.NewReader(download(t, result.File, "video/mp4"))
	if log, err := play.CombinedOutput(); err != nil || !bytes.Contains(log, []byte("1280x720")) || result.Width != 1280 || result.Height != 720 {
		t.Errorf("the result is %+v, and playing it gave %v: %s", result, err, log)
	}
}

// askProvider runs a request at the provider of docs/guides/limits.md, which answers with reply.
func askProvider(t *testing.T, request, path, reply string) {
	provider, calls := record(t, reply)
	server := start(t, readConfig(t, replace(t, kit.Blocks(kit.Read("docs/guides/limits.md"), "yaml")[0], "https://api.openai.com", provider)))
	var result struct {
		Provider string
		Output   json.RawMessage
	}
	id := finish(server, request, &result)
	if got := <-calls; got.target != path || got.header.Get("Idempotency-Key") != id || !strings.Contains(squeeze(request), squeeze(got.body)) {
		t.Errorf("the provider got %+v", got)
	}
	if result.Provider != "openai" || string(result.Output) != reply {
		t.Errorf("%s answered %s", result.Provider, result.Output)
	}
}

func chatIsAnswered(t *testing.T, request string) {
	askProvider(t, request, "POST /v1/chat/completions", `{"choices":[{"message":{"role":"assistant","content":"Hills."},"finish_reason":"stop"}]}`)
}

func textsAreEmbedded(t *testing.T, request string) {
	askProvider(t, request, "POST /v1/embeddings", `{"data":[{"index":0,"embedding":[0.10]},{"index":1,"embedding":[0.2]},{"index":2,"embedding":[1e-9]}]}`)
}

func responseIsGiven(t *testing.T, request string) {
	askProvider(t, request, "POST /v1/responses", `{"output":[{"content":[{"text":"Hills.","type":"output_text"}],"type":"message"}],"status":"completed"}`)
}

func textsAreRanked(t *testing.T, request string) {
	askProvider(t, request, "POST /v1/rerank", `{"results":[{"index":1,"relevance_score":0.9},{"index":0,"relevance_score":0.10}]}`)
}

func TestDocumentedRouteFallsBackToItsSecondProvider(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "provider-key")
	local := kit.Serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusPaymentRequired) })
	paid, calls := record(t, `{"choices":[{"message":{"content":"Hills."},"finish_reason":"stop"}]}`)
	text := replace(t, replace(t, kit.Blocks(kit.Read("docs/guides/llm.md"), "yaml")[0], "http://vllm.internal:8000", local), "https://api.openai.com", paid)
	var result struct{ Provider, Model string }
	finish(start(t, readConfig(t, text)), replace(t, kit.ExampleRequest(t, "guides/llm.md", "llm.chat"), "gpt-4.1-mini", "smart"), &result)
	if got := <-calls; result.Provider != "openai" || result.Model != "gpt-4.1-mini" || got.header.Get("Authorization") != "Bearer provider-key" {
		t.Errorf("the result is %+v, of the call %+v", result, got)
	}
}

// messagingConfig is a YAML block of docs/reference/kinds-messaging.md, by its first key.
func messagingConfig(t *testing.T, key string) string {
	for _, block := range kit.Blocks(kit.Read("docs/reference/kinds-messaging.md"), "yaml") {
		if strings.HasPrefix(block, key+":") {
			return block
		}
	}
	t.Fatalf("docs/reference/kinds-messaging.md does not configure %s", key)
	return ""
}

func endpointIsCalled(t *testing.T, request string) {
	shop, calls := record(t, "shipped")
	var result struct {
		Status int
		Body   string
	}
	id := finish(start(t, readConfig(t, replace(t, messagingConfig(t, "endpoints"), "https://shop.internal", shop))), request, &result)
	if got := <-calls; got.target != "POST /api/orders/1042/ship?notify=true" || squeeze(got.body) != `{"carrier":"CJ대한통운"}` ||
		got.header.Get("Authorization") != "Bearer shop-token" || got.header.Get("Idempotency-Key") != id {
		t.Errorf("the shop got %+v", got)
	}
	if result.Status != http.StatusOK || result.Body != "shipped" {
		t.Errorf("got %+v", result)
	}
}

func mailArrivesWithItsAttachment(t *testing.T, request string) {
	port, inbox := kit.ServeMail(t)
	server := start(t, readConfig(t, replace(t, messagingConfig(t, "email"), "1025", strconv.Itoa(port))))
	var result struct {
		MessageID string `json:"message_id"`
	}
	id := finish(server, replace(t, request, documentedUpload, server.Upload("%PDF-1.7\n", "Content-Type", "application/pdf")), &result)
	const attachment = "JVBERi0xLjcK" // The upload in base64.
	if mail := <-inbox; result.MessageID != "<"+id+"@example.com>" || !strings.Contains(mail, result.MessageID) || !strings.Contains(mail, attachment) {
		t.Errorf("the result is %+v, and the mail:\n%s", result, mail)
	}
}

func uploadBecomesAReport(t *testing.T, request string) {
	python := kit.Needs(t, "python3", "python3")
	program := kit.Blocks(kit.Read("docs/reference/kinds-messaging.md"), "python")[0] + `
import json, sys
try:
    json.dump(handler(json.load(sys.stdin), None), sys.stdout)
except Exception as error:
    json.dump({"errorType": type(error).__name__, "errorMessage": str(error)}, sys.stdout)
    sys.exit(1)
`
	deployFunction(t, "summarise-orders", func(w http.ResponseWriter, r *http.Request) {
		function := exec.Command(python, "-c", program)
		function.Stdin = r.Body
		reply, err := function.Output()
		if err != nil {
			w.Header().Set("X-Amz-Function-Error", "Unhandled")
		}
		_, _ = w.Write(reply)
	})
	server := start(t, readConfig(t, messagingConfig(t, "functions")))
	request = replace(t, request, documentedUpload, server.Upload(kit.Blocks(kit.Read("docs/reference/kinds-messaging.md"), "csv")[0], "Content-Type", "text/csv"))

	var result struct {
		job.File
		Output struct{ Groups int }
	}
	finish(server, request, &result)
	report := strings.ReplaceAll(string(download(t, result.File, "text/csv")), "\r\n", "\n")
	if report != kit.Blocks(kit.Read("docs/reference/kinds-messaging.md"), "csv")[1] || result.Output.Groups != 2 || result.Bytes != 19 {
		t.Errorf("the result is %+v, and its file %q", result, report)
	}
	failed := server.Await(server.Submit(replace(t, request, `"city"`, `"town"`)).ID, job.Failed)
	if len(failed.Attempts) != 1 || !strings.Contains(failed.Error.Message, "no such column") {
		t.Errorf("a missing column gave %+v after %d attempts", failed.Error, len(failed.Attempts))
	}
}

func start(t *testing.T, file config.File) kit.Client {
	settings := testapp.Settings(t)
	settings.File = file
	return testapp.Start(t, settings).Client
}
