package dialect

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/job"
)

func refusalOf(status int, code, message string) Refusal {
	return ParseRefusal(status, http.Header{}, fmt.Appendf(nil, `{"error":{"code":%q,"message":%q}}`, code, message))
}

// No row is hidden by one above it, under any status that it is for.
func TestEachWordingDecidesItsReply(t *testing.T) {
	t.Parallel()
	for _, known := range wordings {
		if known.text != strings.ToLower(known.text) || known.who == "" {
			t.Errorf("%+v is not in lower case, or names nobody", known)
		}
		text := strings.ToUpper(known.text)
		if known.at == inFinishReason {
			fault, _ := errors.AsType[*protocol.Fault](Dialect{}.BrokeOff(text))
			if (fault == nil) != (known.means == contentFiltered) || fault != nil && fault.Code != known.means {
				t.Errorf("%+v gives %+v", known, fault)
			}
			continue
		}
		parts := map[place][2]string{code: {text, ""}, inCode: {"a_" + text + "_b", ""}, opening: {"", text + " more"}, inMessage: {"", "So " + text + " more"}}[known.at]
		statuses := known.statuses
		if statuses == nil {
			statuses = []int{400, 403, 429, 500}
		}
		for _, status := range statuses {
			if means, _ := (Dialect{}).meaningOf(refusalOf(status, parts[0], parts[1]), Call{}); means != known.means {
				t.Errorf("%+v gives %s under %d", known, means, status)
			}
		}
	}
}

func TestRequestThatIsQuotedBackHoldsUpNoOtherJob(t *testing.T) {
	t.Parallel()
	for _, known := range wordings {
		for _, status := range []int{400, 422} {
			err := Dialect{}.Judge(refusalOf(status, "", "Unknown field: "+known.text), Call{}, job.Error{})
			if failed, troubled := errors.AsType[*provider.Failure](err); troubled && failed.Trouble != provider.Unusable {
				t.Errorf("%q under %d is %s", known.text, status, failed.Trouble)
			}
		}
	}
}

func TestEachMeaningIsDocumented(t *testing.T) {
	t.Parallel()
	page := kit.Read("docs/guides/llm.md")
	for _, known := range wordings {
		if !strings.Contains(page, "`"+known.means+"`") {
			t.Errorf("docs/guides/llm.md does not have %s", known.means)
		}
	}
}
