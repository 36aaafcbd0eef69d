package blob

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeaws"
)

var buckets = s3mem.New()

func TestMain(m *testing.M) { fakeaws.Main(m, "S3", gofakes3.New(buckets).Server()) }

// fixture is an empty store, and the API that its relative links lead to.
type fixture struct {
	Store
	t        *testing.T
	api, dir string
}

func signingKey(key string) func(context.Context) ([]byte, error) {
	return func(context.Context) ([]byte, error) { return []byte(key), nil }
}

// folderFixture serves links from a second store, as another process would.
func folderFixture(t *testing.T) fixture {
	dir := filepath.Join(t.TempDir(), "data")
	mux := http.NewServeMux()
	mux.Handle(LinkPath, NewFolder(dir, signingKey("key")))
	return fixture{NewFolder(dir, signingKey("key")), t, kit.Serve(t, mux.ServeHTTP), dir}
}

func s3Fixture(t *testing.T) fixture {
	bucket := strings.ToLower(rand.Text())
	kit.Check(t, buckets.CreateBucket(bucket))
	return fixture{Store: NewS3(bucket), t: t}
}

// minioFixture has the client that the store makes, turned to another server.
func minioFixture(t *testing.T) fixture {
	server := kit.StartMinIO(t)
	store := NewS3(server.Bucket).(*s3Store)
	client := kit.Must(store.clientFor(t.Context(), "any"))
	*client = *s3.New(client.Options(), func(o *s3.Options) {
		o.BaseEndpoint = &server.URL
		o.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: server.AccessKey, SecretAccessKey: server.SecretKey}, nil
		})
	})
	return fixture{Store: store, t: t}
}

func onEachStore(t *testing.T, test func(*testing.T, fixture)) {
	t.Parallel()
	t.Run("folder", func(t *testing.T) { test(t, folderFixture(t)) })
	t.Run("s3", func(t *testing.T) { test(t, s3Fixture(t)) })
	t.Run("minio", func(t *testing.T) { test(t, minioFixture(t)) })
}

func (f fixture) put(key, content string) {
	f.t.Helper()
	kit.Check(f.t, f.Put(f.t.Context(), key, "text/csv; charset=utf-8", strings.NewReader(content)))
}

func (f fixture) get(key string) (string, Info, error) {
	body, info, err := f.Open(f.t.Context(), key)
	if err != nil {
		return "", info, err
	}
	defer body.Close()
	content, err := io.ReadAll(body)
	return string(content), info, err
}

func (f fixture) link(link string, err error) string {
	f.t.Helper()
	kit.Check(f.t, err)
	return link
}

type answer struct {
	status int
	header http.Header
	body   string
}

func (f fixture) follow(method, link, body string, header http.Header) answer {
	f.t.Helper()
	req, err := http.NewRequest(method, f.api+link, strings.NewReader(body))
	kit.Check(f.t, err)
	// A server may drop the connection of an upload that it refused, and Go does not send a PUT again on a new one.
	req.Header, req.Close = header, true
	resp, err := http.DefaultClient.Do(req)
	kit.Check(f.t, err)
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	kit.Check(f.t, err)
	return answer{resp.StatusCode, resp.Header, string(content)}
}

func TestBlobComesBackWithItsTypeAndSize(t *testing.T) {
	onEachStore(t, func(t *testing.T, f fixture) {
		for _, content := range []string{"a,b\n1,2\n", "", "\nreplaced"} {
			reader := strings.NewReader(content)
			_, _ = reader.ReadByte() // Put starts from the start all the same
			kit.Check(f.t, f.Put(t.Context(), "t/j/file", "text/csv; charset=utf-8", reader))
			want := Info{ContentType: "text/csv; charset=utf-8", Bytes: int64(len(content))}
			if got, info, err := f.get("t/j/file"); got != content || info != want || err != nil {
				t.Errorf("Open gave %q, %v, %v", got, info, err)
			}
			if info, err := f.Stat(t.Context(), "t/j/file"); info != want || err != nil {
				t.Errorf("Stat gave %v, %v", info, err)
			}
		}
	})
}

func TestMissingBlobIsNotFound(t *testing.T) {
	onEachStore(t, func(t *testing.T, f fixture) {
		f.put("t/j/file", "x")
		for _, key := range []string{"t/j/other", "u/j/file", "t/j", "t/j/file/below"} {
			_, _, openErr := f.get(key)
			if _, err := f.Stat(t.Context(), key); !errors.Is(err, ErrNotFound) || !errors.Is(openErr, ErrNotFound) {
				t.Errorf("%s: Stat gave %v, Open %v", key, err, openErr)
			}
		}
	})
}

func TestMalformedKeysAreRefused(t *testing.T) {
	onEachStore(t, func(t *testing.T, f fixture) {
		f.put("t/j/file", "x")
		for _, key := range []string{"", ".", "/t", "../t", "t/../u", "t//j", "t/.draft"} {
			if f.Put(t.Context(), key, "", strings.NewReader("x")) == nil || f.DeleteFolder(t.Context(), key+"/") == nil {
				t.Errorf("%q was accepted", key)
			}
		}
		if f.DeleteFolder(t.Context(), "") == nil || f.DeleteFolder(t.Context(), "t") == nil {
			t.Error("a folder without its slash was accepted")
		}
		_, _, err := f.get("t/j/file")
		kit.Check(f.t, err)
	})
}

func TestDeleteFolderRemovesThatFolderOnly(t *testing.T) {
	onEachStore(t, func(t *testing.T, f fixture) {
		kit.Check(f.t, f.DeleteFolder(t.Context(), "t/never/"))
		kept := map[string]bool{"t/j/a": false, "t/j/deep/b": false, "t/j2/a": true, "u/j/a": true}
		for key := range kept {
			f.put(key, "x")
		}
		kit.Check(f.t, f.DeleteFolder(t.Context(), "t/j/"))
		for key, want := range kept {
			if _, err := f.Stat(t.Context(), key); (err == nil) != want {
				t.Errorf("%s: %v", key, err)
			}
		}
	})
}

func TestReaderSeesAWholeBlobWhileItIsReplaced(t *testing.T) {
	onEachStore(t, func(t *testing.T, f fixture) {
		const size = 100_000
		var writers sync.WaitGroup
		for _, letter := range []string{"a", "b", "c"} {
			writers.Go(func() {
				for range 5 {
					err := f.Put(t.Context(), "t/j/file", "text/"+letter, strings.NewReader(strings.Repeat(letter, size)))
					got, info, openErr := f.get("t/j/file")
					if err != nil || openErr != nil || got != strings.Repeat(strings.TrimPrefix(info.ContentType, "text/"), size) {
						t.Errorf("got %d bytes of %s: %v, %v", len(got), info.ContentType, err, openErr)
					}
				}
			})
		}
		writers.Wait()
	})
}

func TestLinksUploadAndDownloadWithoutAKey(t *testing.T) {
	onEachStore(t, func(t *testing.T, f fixture) {
		const key = "t/j/사진 #1?%.png"
		upload := f.link(f.UploadURL(t.Context(), key, 10, time.Hour))
		if got := f.follow("PUT", upload, "0123456789", http.Header{"Content-Type": {"image/png"}}); got.status != http.StatusOK {
			t.Fatalf("upload: %v", got)
		}
		if got, info, err := f.get(key); got != "0123456789" || info.ContentType != "image/png" {
			t.Errorf("stored %q, %v, %v", got, info, err)
		}
		download := f.link(f.DownloadURL(t.Context(), key, time.Hour))
		if got := f.follow("GET", download, "", nil); got.body != "0123456789" || got.header.Get("Content-Type") != "image/png" {
			t.Errorf("download: %v", got)
		}
		if got := f.follow("GET", download, "", http.Header{"Range": {"bytes=2-4"}}); got.body != "234" {
			t.Errorf("range: %v", got)
		}
		if _, err := f.UploadURL(t.Context(), key, 0, time.Hour); err == nil {
			t.Error("a link for no bytes was made")
		}
	})
}

// No test can wait for days, so this reads a link's life from the link.
func TestS3LinksSignTheirLifeAndTheUploadsLength(t *testing.T) {
	t.Parallel()
	f := s3Fixture(t)
	for link, want := range map[string]string{
		f.link(f.UploadURL(t.Context(), "t/a", 10, time.Hour)):     "3600 content-length;host",
		f.link(f.DownloadURL(t.Context(), "t/a", 48*time.Hour)):    "172800 host",
		f.link(f.DownloadURL(t.Context(), "t/a", 30*24*time.Hour)): "604800 host",
	} {
		parsed, err := url.Parse(link)
		kit.Check(f.t, err)
		query := parsed.Query()
		if got := query.Get("X-Amz-Expires") + " " + query.Get("X-Amz-SignedHeaders"); got != want || strings.Contains(strings.ToLower(link), "checksum") {
			t.Errorf("%s: want %s and no checksum", link, want)
		}
	}
}
