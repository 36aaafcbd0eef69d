package source

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

func origin(w http.ResponseWriter, r *http.Request) {
	switch name := r.URL.Path[1:]; name {
	case "hello":
		_, _ = io.WriteString(w, "hello")
	case "moved":
		http.Redirect(w, r, "/hello", http.StatusFound)
	case "endless":
		for r.Context().Err() == nil {
			_, _ = io.WriteString(w, "more")
		}
	case "cut":
		w.Header().Set("Content-Length", "5")
		_, _ = io.WriteString(w, "he")
	case "silent":
		panic(http.ErrAbortHandler)
	default:
		status, _ := strconv.Atoi(name)
		w.Header().Set("Retry-After", "9")
		w.WriteHeader(status)
	}
}

func read(ctx context.Context, o Opener, source string, maxBytes int64) (string, error) {
	body, err := o.Open(ctx, source, maxBytes)
	if err != nil {
		return "", err
	}
	defer body.Close()
	content, err := io.ReadAll(body)
	return string(content), err
}

func TestOpenGivesTheContentOrAnErrorFitForAHandler(t *testing.T) {
	t.Parallel()
	server := kit.Serve(t, origin)
	store := blob.NewFolder(t.TempDir(), nil)
	kit.Check(t, store.Put(t.Context(), "hello", "", strings.NewReader("hello")))
	opener := Opener{
		HTTP: outbound.Guarded([]netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}),
		Stored: func(ctx context.Context, ref Ref) (io.ReadCloser, blob.Info, error) {
			if ref.Job == "outage" {
				return nil, blob.Info{}, errors.New("bucket hush is down")
			}
			return store.Open(ctx, ref.File+ref.Job)
		},
	}

	for _, source := range []string{server + "/hello", server + "/moved", "data:,hello", "sluice://files/hello", "sluice://jobs/hello"} {
		if got, err := read(t.Context(), opener, source, 5); got != "hello" || err != nil {
			t.Errorf("%s: got %q, %v", source, got, err)
		}
		_, err := read(t.Context(), opener, source, 4)
		testkind.Want(t, err, "source_too_large permanent")
	}

	for source, outcome := range map[string]string{
		"/404": "source_not_found permanent", "/410": "source_not_found permanent", "/403": "source_unavailable permanent",
		"/408": "source_unavailable retry", "/429": "source_unavailable retry", "/503": "source_unavailable retry",
		"/cut": "source_unavailable retry", "/silent": "source_unavailable retry", "/endless": "source_too_large permanent",
		"sluice://files/gone": "source_not_found permanent", "sluice://jobs/outage": "source_unavailable retry",
		"file:///hush": "invalid_input permanent",
	} {
		if source[0] == '/' {
			source = server + source + "?token=hush"
		}
		if _, err := read(t.Context(), opener, source, 5); jobtest.Outcome(err) != outcome || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %s (%v), want %s", source, jobtest.Outcome(err), err, outcome)
		}
	}

	_, err := read(t.Context(), opener, server+"/429", 5)
	if verdict, ok := errors.AsType[*handler.Verdict](err); !ok || verdict.Wait != 9*time.Second {
		t.Errorf("Retry-After was not obeyed: %#v", err)
	}
	_, err = read(t.Context(), Opener{HTTP: outbound.Guarded(nil)}, server+"/hello", 5)
	testkind.Want(t, err, "address_refused permanent")
}
