package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
)

// One process is the worker and the api here. Deployed, each has 512 MB, and collects its garbage at four fifths of that.
func TestLargestEmbeddingsReplyIsServedWithinAFunctionsMemory(t *testing.T) {
	const vectors, numbers, functionMB = 2048, 1536, 512
	vector := strings.Repeat("        -0.012345678,\n", numbers-1) + "        0.5"
	s := newSystem(t, setup{load: heavy, behave: fakeprovider.Always(fakeprovider.Reply{ByHand: func(w http.ResponseWriter, _ *http.Request) {
		out := bufio.NewWriter(w)
		defer out.Flush()
		for i, opening := 0, `{"data": [`; i < vectors; i, opening = i+1, "," {
			fmt.Fprintf(out, "%s\n    {\n      \"index\": %d,\n      \"embedding\": [\n%s\n      ]\n    }", opening, i, vector)
		}
		fmt.Fprint(out, `], "usage": {"total_tokens": 2048}}`)
	}})})
	p := s.start("GOMEMLIMIT=409MiB")
	reply := p.Do("POST", "/openai/v1/embeddings", object{"model": "plain", "input": slices.Repeat([]string{"a"}, vectors)}).Want(http.StatusOK)
	data := kit.Decode[struct {
		Data []struct{ Embedding []float32 }
	}](t, reply.Body).Data
	if len(data) != vectors || len(data[vectors-1].Embedding) != numbers || data[vectors-1].Embedding[numbers-1] != 0.5 || s.llm.Count() != 1 {
		t.Errorf("%d vectors after %d calls", len(data), s.llm.Count())
	}
	if read := p.ok("GET", "/v1/jobs/"+reply.Header.Get("X-Request-Id"), nil); len(read) < len(reply.Body) {
		t.Errorf("the job has %d bytes", len(read))
	}
	peak := kit.Must(lambdahost.PeakBytes(p.Command.Process.Pid)) >> 20
	if t.Logf("%d MB in %s, with a peak of %d MB", len(reply.Body)>>20, rounded(reply.Took), peak); peak >= functionMB {
		t.Error("that is more than a function has")
	}
}
