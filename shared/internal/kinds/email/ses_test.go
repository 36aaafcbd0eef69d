package email

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

// ses answers as SES. The tests that set it do not run in parallel.
var ses atomic.Pointer[http.HandlerFunc]

var throughSES = config.Email{Senders: []string{"orders@example.com"}}

func TestSESGetsTheRawMessageAndItsRecipients(t *testing.T) {
	requests := make(chan []byte, 1)
	ses.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- kit.Must(io.ReadAll(r.Body))
		_, _ = io.WriteString(w, `{"MessageId": "ses-1"}`)
	})))
	result, err := send(t.Context(), throughSES, letter(fields{"subject": "안녕", "bcc": "hush@example.org"}))
	testkind.Want(t, err, "done")
	var got struct {
		Destination map[string][]string
		Content     struct{ Raw struct{ Data []byte } }
	}
	kit.Check(t, json.Unmarshal(<-requests, &got))
	headers, _ := read(got.Content.Raw.Data)
	if result != `{"message_id":"ses-1"}` || headers["Subject"] != "안녕" || bytes.Contains(got.Content.Raw.Data, []byte("hush")) ||
		fmt.Sprint(got.Destination) != "map[BccAddresses:[hush@example.org] ToAddresses:[zoe@example.org]]" {
		t.Errorf("got %s, %v:\n%s", result, got.Destination, got.Content.Raw.Data)
	}
}

func TestSESFailureIsSortedAndNeverResent(t *testing.T) {
	for _, c := range []struct {
		status        int
		name, outcome string
	}{
		{400, "MessageRejected", "mail_rejected permanent"},
		{400, "SendingPausedException", "mail_rejected permanent"},
		{400, "LimitExceededException", "service_unavailable retry"},
		{429, "TooManyRequestsException", "rate_limited free"},
		{503, "ServiceUnavailable", "service_unavailable retry"},
		{500, "InternalFailure", "service_unavailable unknown"},
		{200, "", "connection_lost unknown"},
		{0, "", "connection_lost unknown"},
	} {
		var calls atomic.Int32
		ses.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if calls.Add(1); c.status == 0 {
				panic(http.ErrAbortHandler)
			}
			w.Header().Set("X-Amzn-Errortype", c.name)
			http.Error(w, "{}", c.status)
		})))
		if _, err := send(t.Context(), throughSES, letter(nil)); jobtest.Outcome(err) != c.outcome || calls.Load() != 1 {
			t.Errorf("%+v: got %s (%v) after %d calls", c, jobtest.Outcome(err), err, calls.Load())
		}
	}
}
