package blob

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func (f fixture) wantEmptyFolder() {
	f.t.Helper()
	if left, err := os.ReadDir(f.dir); len(left) != 0 || err != nil {
		f.t.Errorf("the folder holds %v, %v", left, err)
	}
}

func TestFolderIsMadeByTheFirstPutAndLeftEmpty(t *testing.T) {
	t.Parallel()
	f := folderFixture(t)
	kit.Check(f.t, f.DeleteFolder(t.Context(), "t/j/"))
	if got := f.follow("GET", f.link(f.DownloadURL(t.Context(), "t/j/file", time.Hour)), "", nil); got.status != http.StatusNotFound {
		t.Errorf("got %v", got)
	}
	if _, err := os.Stat(f.dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder exists before any Put: %v", err)
	}
	f.put("t/j/file", "x")
	kit.Check(f.t, f.DeleteFolder(t.Context(), "t/j/"))
	f.wantEmptyFolder()
}

func TestPutSurvivesThePruningOfItsTenantsFolder(t *testing.T) {
	t.Parallel()
	f := folderFixture(t)
	var jobs sync.WaitGroup
	for id := range 4 {
		jobs.Go(func() {
			folder := fmt.Sprintf("t/%d/", id)
			for range 40 {
				if err := errors.Join(f.Put(t.Context(), folder+"file", "", strings.NewReader("x")), f.DeleteFolder(t.Context(), folder)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	jobs.Wait()
	f.wantEmptyFolder()
}

func TestFolderDoesNotFollowALinkOutOfItself(t *testing.T) {
	t.Parallel()
	f, outside := folderFixture(t), t.TempDir()
	f.put("t/file", "x")
	kit.Check(f.t, os.WriteFile(filepath.Join(outside, "file"), []byte("text/plain\nprivate"), 0o600))
	kit.Check(f.t, os.Symlink(outside, filepath.Join(f.dir, "out")))
	if got, _, err := f.get("out/file"); err == nil {
		t.Errorf("read %q", got)
	}
}

func TestLinkAllowsOnlyWhatWasSigned(t *testing.T) {
	t.Parallel()
	f := folderFixture(t)
	f.put("t/a", "original")
	f.put("t/b", "other")
	download := f.link(f.DownloadURL(t.Context(), "t/a", time.Hour))
	upload := f.link(f.UploadURL(t.Context(), "t/a", 3, time.Hour))
	for name, got := range map[string]answer{
		"another key":         f.follow("GET", strings.Replace(download, "t/a", "t/b", 1), "", nil),
		"a longer life":       f.follow("GET", strings.Replace(download, "expires=", "expires=9", 1), "", nil),
		"no signature":        f.follow("GET", LinkPath+"t/a", "", nil),
		"another signer":      f.follow("GET", f.link(NewFolder(f.dir, signingKey("other")).DownloadURL(t.Context(), "t/a", time.Hour)), "", nil),
		"an expired link":     f.follow("GET", f.link(f.DownloadURL(t.Context(), "t/a", -2*time.Second)), "", nil),
		"GET of an upload":    f.follow("GET", upload, "", nil),
		"PUT to a download":   f.follow("PUT", download, "new", nil),
		"more bytes":          f.follow("PUT", upload, "long", nil),
		"fewer bytes":         f.follow("PUT", upload, "no", nil),
		"another signed size": f.follow("PUT", strings.Replace(upload, "bytes=3", "bytes=4", 1), "long", nil),
	} {
		if got.status != http.StatusForbidden {
			t.Errorf("%s: %v", name, got)
		}
	}
	if got := f.follow("DELETE", download, "", nil); got.status != http.StatusMethodNotAllowed {
		t.Errorf("DELETE: %v", got)
	}
	if got := f.follow("HEAD", download, "", nil); got.header.Get("Content-Length") != "8" {
		t.Errorf("HEAD, or the blob has changed: %v", got)
	}
}

func TestCutUploadStoresNothing(t *testing.T) {
	t.Parallel()
	f := folderFixture(t)
	body := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
	req := httptest.NewRequest(http.MethodPut, f.link(f.UploadURL(t.Context(), "t/j/file", 8, time.Hour)), body)
	req.ContentLength = 8
	reply := httptest.NewRecorder()
	if f.Store.(http.Handler).ServeHTTP(reply, req); reply.Code != http.StatusBadRequest {
		t.Errorf("status %d", reply.Code)
	}
	f.wantEmptyFolder()
}

func TestServedPageIsSandboxed(t *testing.T) {
	t.Parallel()
	f := folderFixture(t)
	kit.Check(f.t, f.Put(t.Context(), "t/page", "text/html", strings.NewReader("<script>1</script>")))
	got := f.follow("GET", f.link(f.DownloadURL(t.Context(), "t/page", time.Hour)), "", nil)
	if got.status != http.StatusOK || got.header.Get("Content-Security-Policy") != "sandbox" || got.header.Get("X-Content-Type-Options") != "nosniff" {
		t.Errorf("got %v", got)
	}
}
