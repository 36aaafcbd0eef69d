package stores_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/app"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

type object = map[string]any

// shop has the stores cdn, which is public and has a prefix, and vault. The kind "copy" saves its source, "nothing" saves
// no file, and "call" makes its input a child.
type shop struct {
	kit.Client
	t      *testing.T
	dir    string
	copies *atomic.Int32
}

func start(t *testing.T) shop {
	t.Parallel()
	s, settings := shop{t: t, dir: t.TempDir(), copies: new(atomic.Int32)}, testapp.Settings(t)
	settings.AdminKey, settings.File = "the-admin-key-of-this-test", kit.Must(config.ReadFile(kit.TempFile(t, "sluice.yaml", fmt.Sprintf(`
stores:
  cdn: {folder: %s/public, prefix: /products, public_url: "https://img.example.com"}
  vault: {folder: %[1]s/vault}
`, s.dir))))
	s.Client = testapp.Start(t, settings,
		job.Kind[string, job.File]{
			Name: "copy", Sources: func(in string) []job.Source { return []job.Source{{URL: in}} },
			Run: func(ctx context.Context, run job.Run, source string) (job.File, error) {
				s.copies.Add(1)
				content, err := run.Open(ctx, source, 100)
				if err != nil {
					return job.File{}, err
				}
				defer content.Close()
				return run.Save(ctx, "text/plain", strings.NewReader(string(kit.Must(io.ReadAll(content)))))
			},
		},
		job.Kind[any, any]{Name: "nothing", Run: func(context.Context, job.Run, any) (any, error) { return nil, nil }},
		job.Kind[job.Request, job.Child]{Name: "call", Run: func(ctx context.Context, run job.Run, child job.Request) (job.Child, error) {
			children, err := job.CallMany(ctx, run, "child", child)
			return append(children, job.Child{})[0], err
		}},
	).Client
	return s
}

func copyTo(source, store, key string) job.Request {
	return job.Request{Kind: "copy", Input: kit.Encode(source), SaveTo: job.SaveTo{Store: store, Key: key}}
}

func (s shop) keyed(request object) kit.Client {
	var made struct{ Key string }
	s.Do(http.MethodPost, "/v1/keys", request).Want(http.StatusCreated).Into(&made)
	return s.As(made.Key)
}

func (s shop) urlOf(id string) string {
	return kit.Decode[job.File](s.t, s.Await(id, job.Done).Result).URL
}

func (s shop) wantFailure(id, code string) {
	s.t.Helper()
	if failure := s.Await(id, job.Failed).Error; failure.Code != code || strings.Contains(failure.Message, s.dir) {
		s.t.Errorf("got %+v, want %s and no path", failure, code)
	}
}

// wantFiles takes each file of both stores as "path=content".
func (s shop) wantFiles(want ...string) {
	s.t.Helper()
	var got []string
	kit.Check(s.t, fs.WalkDir(os.DirFS(s.dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			got = append(got, path+"="+string(kit.Must(os.ReadFile(filepath.Join(s.dir, path)))))
		}
		return err
	}))
	if !slices.Equal(got, want) {
		s.t.Errorf("the stores hold %q, want %q", got, want)
	}
}

func TestSavedFileOutlivesItsJobAndIsASource(t *testing.T) {
	s := start(t)
	const key, public = "가을/50% a+b?.txt", "https://img.example.com/products/%EA%B0%80%EC%9D%84/50%25%20a%2Bb%3F.txt"
	s.urlOf(s.Submit(copyTo("data:,old", "cdn", key)).ID)
	saved := s.Submit(copyTo("data:,new", "cdn", key))
	byReference := copyTo("", "vault", "referred")
	byReference.Input, byReference.After = kit.Encode(object{"$result": saved.ID, "path": "/url"}), []string{saved.ID}
	told := s.Submit(job.Request{Kind: "echo", Input: byReference.Input, After: byReference.After})
	if url := s.urlOf(saved.ID); url != public || string(s.Await(told.ID, job.Done).Result) != `"`+public+`"` || saved.SaveTo.Key != key {
		t.Errorf("its url is %s, and a reference gives %s", url, s.Job(told.ID).Result)
	}
	for _, request := range []job.Request{byReference, copyTo("sluice://stores/cdn/"+key, "vault", "sourced")} {
		if link := s.urlOf(s.Submit(request).ID); string(s.As("").Do(http.MethodGet, link, nil).Body) != "new" {
			t.Errorf("%s does not lead to the file", link)
		}
	}
	s.Do(http.MethodDelete, "/v1/tenants/default", nil).Want(http.StatusNoContent)
	s.wantFiles("public/products/"+key+"=new", "vault/referred=new", "vault/sourced=new")
}

func TestNoKeyLeadsOutOfThePrefix(t *testing.T) {
	s := start(t)
	for _, key := range []string{"", "../a", "a/../../b", "/etc/a", "a//b", "a/", `..\a`, ".htaccess", ".sluice-drafts/a", "a\x00", strings.Repeat("a", 256), strings.Repeat("a/", 400) + "a"} {
		s.Do(http.MethodPost, "/v1/jobs", copyTo("data:,x", "cdn", key)).RefusedFor(http.StatusUnprocessableEntity, "save_to.key")
		s.Do(http.MethodPost, "/v1/jobs", copyTo("sluice://stores/cdn/"+key, "cdn", "a")).RefusedFor(http.StatusUnprocessableEntity, "input")
	}
	outside := t.TempDir()
	kit.Write(t, filepath.Join(outside, "secret"), "hush")
	kit.Check(t, os.MkdirAll(filepath.Join(s.dir, "vault"), 0o700), os.Symlink(outside, filepath.Join(s.dir, "vault", "link")))
	s.wantFailure(s.Submit(copyTo("sluice://stores/vault/link/secret", "cdn", "a")).ID, "source_not_found")
	s.wantFailure(s.Submit(copyTo("data:,x", "vault", "link/secret")).ID, "store_refused")
	if s.wantFiles(); string(kit.Must(os.ReadFile(filepath.Join(outside, "secret")))) != "hush" {
		t.Error("the file outside has changed")
	}
}

func TestSaveToThatCannotWorkIsRefusedAtSubmit(t *testing.T) {
	s := start(t)
	to := job.SaveTo{Store: "cdn", Key: "a"}
	for says, request := range map[string]job.Request{
		"not a name under stores": copyTo("data:,x", "cnd", "a"),
		"store: is required":      copyTo("data:,x", "", "a"),
		"add save_file":           {Kind: "http.request", Input: kit.Encode(object{"url": s.URL}), SaveTo: to},
		"cache_control":           {Kind: "copy", Input: kit.Encode("data:,x"), SaveTo: job.SaveTo{Store: "cdn", Key: "a", CacheControl: "a\r\nb: c"}},
		"makes no file":           {Kind: "llm.embed", Input: kit.Encode(object{"model": "m", "input": "a"}), SaveTo: to},
	} {
		if p := s.Do(http.MethodPost, "/v1/jobs", request).Refused(http.StatusUnprocessableEntity); !strings.Contains(p.Detail, says) {
			t.Errorf("got %+v, want %q", p, says)
		}
	}
	s.wantFailure(s.Submit(job.Request{Kind: "nothing", Input: kit.Encode(1), SaveTo: to}).ID, "no_file")
}

func TestTenantStaysInItsPartByEveryRoute(t *testing.T) {
	s := start(t)
	const theirs = "sluice://stores/cdn/acme2/secret"
	s.urlOf(s.Submit(copyTo("data:,hush", "cdn", "acme2/secret")).ID)
	acme := s.keyed(object{"tenant": "acme", "stores": []string{"cdn"}})
	s.urlOf(acme.Submit(copyTo("data:,own", "cdn", "acme/a")).ID)
	s.urlOf(acme.Submit(copyTo("sluice://stores/cdn/acme/a", "cdn", "acme/b")).ID)
	s.Await(acme.Submit(job.Request{Kind: "call", Input: kit.Encode(copyTo("sluice://stores/cdn/acme/a", "cdn", "acme/c"))}).ID, job.Done)

	for _, request := range []job.Request{
		copyTo("data:,x", "cdn", "acme2/secret"), copyTo("data:,x", "cdn", "acme"), copyTo("data:,x", "vault", "acme/a"), copyTo("data:,x", "none", "acme/a"),
		copyTo(theirs, "cdn", "acme/stolen"),
	} {
		acme.Do(http.MethodPost, "/v1/jobs", request).Refused(http.StatusForbidden)
		acme.Do(http.MethodPost, "/v1/batches", request).Refused(http.StatusForbidden)
		acme.Do(http.MethodPut, "/v1/schedules/a", object{"cron": "@daily", "job": request}).Refused(http.StatusForbidden)
		s.wantFailure(acme.Submit(job.Request{Kind: "call", Input: kit.Encode(request)}).ID, "invalid_step")
	}
	byReference := copyTo("", "cdn", "acme/stolen")
	byReference.After = []string{acme.Submit(job.Request{Kind: "echo", Input: kit.Encode(theirs)}).ID}
	byReference.Input = kit.Encode(object{"$result": byReference.After[0]})
	stealing := acme.Submit(byReference).ID
	s.wantFailure(stealing, "source_forbidden")
	acme.Do(http.MethodPost, "/v1/jobs/"+stealing+"/retry", object{"input": theirs}).Refused(http.StatusForbidden)

	backends := copyTo("sluice://stores/cdn/missing", "cdn", "acme2/secret")
	backends.Tenant = "acme"
	failed := s.Submit(backends).ID
	s.wantFailure(failed, "source_not_found")
	acme.Do(http.MethodPost, "/v1/jobs/"+failed+"/retry", nil).Refused(http.StatusForbidden)

	s.keyed(object{"tenant": "acme"}).Do(http.MethodPost, "/v1/jobs", copyTo("data:,x", "cdn", "acme/a")).Refused(http.StatusForbidden)
	s.keyed(object{"role": "service", "stores": []string{"vault"}}).Do(http.MethodPost, "/v1/jobs", copyTo(theirs, "vault", "a")).Refused(http.StatusForbidden)
	for _, tenant := range []string{"acme2/x", "..", ".a"} {
		s.Do(http.MethodPost, "/v1/keys", object{"tenant": tenant, "stores": []string{"cdn"}}).RefusedFor(http.StatusUnprocessableEntity, "stores")
	}
	s.wantFiles("public/products/acme/a=own", "public/products/acme/b=own", "public/products/acme/c=own", "public/products/acme2/secret=hush")
}

func TestRetryAfterAStoresRefusalOnlyCopiesTheFile(t *testing.T) {
	s := start(t)
	inTheWay := filepath.Join(s.dir, "vault", "a")
	kit.Check(t, os.MkdirAll(filepath.Join(inTheWay, "b"), 0o700))
	id := s.Submit(copyTo("data:,paid for", "vault", "a")).ID
	s.wantFailure(id, "store_refused")

	crashed := filepath.Join(s.dir, "vault", ".sluice-drafts", id)
	kit.Check(t, os.RemoveAll(inTheWay), os.MkdirAll(crashed, 0o700))
	kit.Write(t, filepath.Join(crashed, "draft"), "paid")
	s.Do(http.MethodPost, "/v1/jobs/"+id+"/retry", nil).Want(http.StatusOK)
	if link := s.urlOf(id); s.copies.Load() != 1 || string(s.As("").Do(http.MethodGet, link, nil).Body) != "paid for" {
		t.Errorf("the handler ran %d times, and the link is %s", s.copies.Load(), link)
	}
	s.wantFiles("vault/a=paid for")
}

func TestManyJobsSaveIntoOneNewFolderBesideAProcessThatLacksTheStore(t *testing.T) {
	t.Parallel()
	const jobs = 60
	s, settings := shop{t: t, dir: t.TempDir()}, testapp.Settings(t)
	var runs atomic.Int32
	kind := job.Kind[int, job.File]{Name: "make", MaxAttempts: 1, Run: func(ctx context.Context, run job.Run, n int) (job.File, error) {
		runs.Add(1)
		return run.Save(ctx, "text/plain", strings.NewReader(fmt.Sprint(n)))
	}}
	testapp.Start(t, settings, kind)
	settings.File.Stores = map[string]config.Store{"cdn": {Folder: s.dir}}
	s.Client = testapp.Start(t, settings, kind).Client
	var ids, files []string
	for n := 100; n < 100+jobs; n++ {
		key := fmt.Sprint("a/b/", n/10, "/", n)
		ids = append(ids, s.Submit(job.Request{Kind: "make", Input: kit.Encode(n), SaveTo: job.SaveTo{Store: "cdn", Key: key}}).ID)
		files = append(files, fmt.Sprint(key, "=", n))
	}
	for _, id := range ids {
		s.Await(id, job.Done)
	}
	if s.wantFiles(files...); runs.Load() != jobs {
		t.Errorf("the handler ran %d times", runs.Load())
	}
}

func TestStoreCannotOverlapSluicesOwnData(t *testing.T) {
	t.Parallel()
	settings := testapp.SettingsOn(t, "redis://127.0.0.1:1")
	settings.Bucket = "blobs"
	link := filepath.Join(t.TempDir(), "link")
	kit.Check(t, os.Symlink(settings.DataDir, link))
	for store, overlaps := range map[config.Store]bool{
		{Bucket: "blobs"}: true, {Bucket: "blobs", Prefix: strings.Repeat("0a", 16)}: true, {Bucket: "blobs", Prefix: "products"}: false,
		{Folder: filepath.Dir(settings.DataDir)}: true, {Folder: link, Prefix: "a/b"}: true, {Folder: settings.DataDir + "2"}: false,
	} {
		settings.File.Stores = map[string]config.Store{"cdn": store}
		sluice, err := app.New(settings)
		if err == nil {
			sluice.Close()
		}
		if (err != nil) != overlaps {
			t.Errorf("%+v: %v", store, err)
		}
	}
}
