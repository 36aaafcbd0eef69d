package llm

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/llm/embed"
)

func TestVectorsComeInTheEncodingThatWasAskedFor(t *testing.T) {
	t.Parallel()
	const floats, packed = `[0.5,-2]`, `"AAAAPwAAAMA="`
	for _, c := range [][3]string{
		{`"base64"`, floats, packed}, {`"base64"`, packed, packed}, {`"float"`, packed, floats}, {`null`, packed, floats},
		{`"float"`, `[ 0.50, 1e-9 ]`, `[0.50,1e-9]`}, {`"binary"`, packed, packed},
	} {
		reply := "{\n \"data\": [{\"embedding\": " + c[1] + "}, {\"index\": null, \"embedding\": " + c[1] + "}], \"model\": \"<m>\"}"
		result, _, err := attempt(t, embed.Protocol, serve(t, answering(200, reply)), `{"model":"m","input":["a","b"],"encoding_format":`+c[0]+`}`)
		if want := `{"data":[{"embedding":` + c[2] + `,"index":0},{"embedding":` + c[2] + `,"index":1}],"model":"<m>"}`; err != nil || string(result.Output) != want {
			t.Errorf("%s as %s gives %s, %v", c[1], c[0], result.Output, err)
		}
	}
}

func TestReplyNeedsAVectorForEachInput(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]string{
		{`["a","b"]`, `{"data":[]}`, "bad_reply unknown"},
		{`["a","b"]`, oneVector, "bad_reply unknown"},
		{`[[1],[2]]`, oneVector, "bad_reply unknown"},
		{`[1,2]`, oneVector, "<nil>"},
		{`[{"text":"a"},{"image":"b"}]`, oneVector, "<nil>"},
		{`"a"`, `{"data":null}`, "bad_reply unknown"},
		{`"a"`, `{"data":[{"embedding":[1]},{"embedding":[1]}]}`, "bad_reply unknown"},
		{`"a"`, `{"data":[{"embedding":null}]}`, "bad_reply unknown"},
		{`"a"`, `{"data":[{"embedding":[]}]}`, "bad_reply unknown"},
		{`"a"`, `{"data":[{"embedding":[null,null]}]}`, "bad_reply unknown"},
		{`"a"`, `{"data":[{"embedding":"AA=="}]}`, "bad_reply unknown"},
		{`"a"`, `{"data":[7]}`, "bad_reply unknown"},
		{`"a"`, `{"object":"error","message":"The model does not support Embeddings API","code":400}`, "not_supported unusable"},
		{`"a"`, oneVector[:20], "bad_reply down unknown"},
		{`"a"`, `<html>`, "bad_reply down unknown"},
		{`"a"`, `[]`, "bad_reply down unknown"},
		{`"a"`, ``, "bad_reply down unknown"},
		{`"a"`, `{"data":[{"embedding":[` + strings.Repeat("0,", 9<<20), "reply_too_large permanent"},
	} {
		if _, _, err := attempt(t, embed.Protocol, serve(t, answering(200, c[1])), `{"model":"m","input":`+c[0]+`}`); outcome(err) != c[2] {
			t.Errorf("%.80s for %s gives %s (%v), want %s", c[1], c[0], outcome(err), err, c[2])
		}
	}
}

func TestEndlessVectorsFailOnlyTheirJob(t *testing.T) {
	kit.Slow(t)
	t.Parallel()
	item := `{"index":0,"embedding":"` + strings.Repeat("A", 1<<20) + `"},`
	_, _, err := attempt(t, embed.Protocol, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for _, err := io.WriteString(w, `{"data":[`); err == nil; {
			_, err = io.WriteString(w, item)
		}
	}), `{"model":"m","input":"a","encoding_format":"base64"}`)
	wantOutcome(t, err, "reply_too_large permanent")
}

func TestLargeReplyIsPlannedFor(t *testing.T) {
	t.Parallel()
	got, err := kindOf(embed.Protocol, only(config.Provider{})).Plan([]byte(`{"model":"m","dimensions":100,"input":["a","b"]}`), "")
	if err != nil || got.ReplyBytes != 2*100*13 {
		t.Errorf("got %+v, %v", got, err)
	}
}
