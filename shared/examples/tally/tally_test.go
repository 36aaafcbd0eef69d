package tally

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/job"
)

func TestDocumentedKindTurnsAnUploadIntoAFile(t *testing.T) {
	t.Parallel()
	server := testapp.Start(t, testapp.Settings(t), Tally)
	for saved, content := range map[string]string{
		"plainly":  "city,item\nSeoul,tea\nBusan,rice\nSeoul,rice\n",
		"by Excel": "\ufeffcity,item\r\nSeoul,tea\r\nBusan,rice\r\nSeoul,rice\r\n",
	} {
		source := server.Upload(content)
		input := strings.Replace(string(kit.ExampleInput(t, "guides/writing-a-kind.md", "data.tally")), "sluice://files/ID", source, 1)

		var result Output
		done := server.Await(server.Submit(job.Request{Kind: "data.tally", Input: json.RawMessage(input)}).ID, job.Done)
		kit.Check(t, json.Unmarshal(done.Result, &result))
		report := server.Do(http.MethodGet, strings.TrimPrefix(result.URL, server.URL), nil).Want(http.StatusOK)
		if result.Rows != 3 || result.Bytes != 21 || string(report.Body) != `{"Busan":1,"Seoul":2}` {
			t.Errorf("saved %s, the result is %+v, and its file %s", saved, result, report.Body)
		}
	}
}
