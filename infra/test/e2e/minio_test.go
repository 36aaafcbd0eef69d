package e2e

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"bytes"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

func TestFilesAndLargeJobsLiveInMinIO(t *testing.T) {
	s := newSystem(t, setup{})
	minio := kit.StartMinIO(t)
	p := s.start(minio.Env()...)
	equal(t, "a large result is whole", bytes.Equal(p.done(p.submit(largeEcho)).Result, largeEcho.Input), true)

	upload := kit.Decode[struct {
		ID   string
		Link string `json:"upload_url"`
	}](t, p.ok("POST", "/v1/uploads", object{"bytes": 4, "tenant": "김 & Co/+%"}))
	equal(t, "the link leads to MinIO", strings.HasPrefix(upload.Link, minio.URL), true)
	p.Do("PUT", upload.Link, "too long").Want(403)
	p.Do("PUT", upload.Link, "a,b\n", "Content-Type", "text/csv").Want(200)
	download := kit.Decode[struct{ URL string }](t, p.ok("GET", "/v1/files/"+upload.ID, nil)).URL
	equal(t, "the download", string(p.ok("GET", download, nil)), "a,b\n")

	p.Do("DELETE", "/v1/files/"+upload.ID, nil).Want(204)
	kit.Eventually(t, "the link leads to nothing", func() bool { return p.Do("GET", download, nil).Status == 404 })
}

func TestPythonWorkerReadsAndSavesFilesOnMinIO(t *testing.T) {
	kit.NeedsPython(t)
	s := newSystem(t, setup{config: "stores: {docs: {bucket: shop-docs}}"})
	minio := kit.StartMinIO(t, "shop-docs")
	p := s.start(minio.Env()...)
	worker := kit.PythonWorker("shared/python/tests/tasks.py", p.URL, "", "--kinds", "test.upper")
	kit.Spawn(t, worker, worker.Env...).AwaitLog("working as")
	upper := func(source, key string) job.Job {
		return p.done(p.submit(job.Request{Kind: "test.upper", Input: kit.Encode(object{"source": source}), SaveTo: job.SaveTo{Store: "docs", Key: key}}))
	}
	done := upper(p.Upload("tea"), "차+1")
	upper("sluice://stores/docs/차+1", "차+2")
	equal(t, "the store", fmt.Sprint(objectsIn(t, minio, "shop-docs")), "[차+1=TEA 차+2=TEA]")
	link := kit.Decode[job.File](t, done.Result).URL
	equal(t, "the link leads to MinIO", strings.HasPrefix(link, minio.URL), true)
	equal(t, "the file", string(p.ok("GET", link, nil)), "TEA")
}

func makePublic(t *testing.T, minio kit.MinIO, bucket string) {
	policy := `{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::` + bucket + `/*"}]}`
	kit.Must(minio.Client().PutBucketPolicy(t.Context(), &s3.PutBucketPolicyInput{Bucket: &bucket, Policy: &policy}))
}

// objectsIn gives each as "key=content".
func objectsIn(t *testing.T, minio kit.MinIO, bucket string) (objects []string) {
	for _, listed := range kit.Must(minio.Client().ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: &bucket})).Contents {
		body := kit.Must(minio.Client().GetObject(t.Context(), &s3.GetObjectInput{Bucket: &bucket, Key: listed.Key})).Body
		objects = append(objects, *listed.Key+"="+string(kit.Must(io.ReadAll(body))))
		body.Close()
	}
	return objects
}

func TestStoreThatFailsOrAWorkerThatDiesLeavesOneWholeObject(t *testing.T) {
	s := newSystem(t, setup{lease: shortLease, config: "stores: {docs: {bucket: shop-docs, prefix: labels}, gone: {bucket: no-such-bucket}}"})
	minio := kit.StartMinIO(t, "shop-docs")
	var puts, calls atomic.Int32
	stalled, label := make(chan struct{}), strings.Repeat("label ", 1000)
	forward := &httputil.ReverseProxy{ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(kit.Must(url.Parse(minio.URL)))
		r.Out.Host = r.In.Host
	}}
	// The first PUT to the store is refused, the second cut in half, and the third lands but is never answered.
	front := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch isLabel := r.Method == http.MethodPut && r.URL.Path == "/shop-docs/labels/1042.txt"; {
		case isLabel && puts.Add(1) == 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case isLabel && puts.Load() == 2:
			r.Body = io.NopCloser(io.LimitReader(r.Body, r.ContentLength/2))
			forward.ServeHTTP(w, r)
			equal(t, "objects after half of one", len(objectsIn(t, minio, "shop-docs")), 0)
		case isLabel && puts.Load() == 3:
			forward.ServeHTTP(httptest.NewRecorder(), r)
			close(stalled)
			<-r.Context().Done()
		default:
			forward.ServeHTTP(w, r)
		}
	})
	carrier := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			calls.Add(1)
			_, _ = io.WriteString(w, label)
		}
	})
	fetch := func(method, store, key string) job.Request {
		return job.Request{
			Kind: "http.request", IfLost: job.RetryIfLost, SaveTo: job.SaveTo{Store: store, Key: key},
			Input: kit.Encode(object{"url": carrier, "method": method, "save_file": true}),
		}
	}
	env := append(minio.Env(), "AWS_ENDPOINT_URL_S3="+front, "SLUICE_ALLOW_NETS=127.0.0.1")
	first := s.start(env...)
	id := first.submit(fetch("POST", "docs", "1042.txt"))
	kit.Receive(t, "the third PUT", stalled)
	first.Kill()
	p := s.start(env...)
	equal(t, "the job's own file", string(p.ok("GET", kit.Decode[job.File](t, p.done(id).Result).URL, nil)), label)
	equal(t, "calls to the carrier", calls.Load(), 1)

	p.done(p.submit(fetch("GET", "docs", "empty")))
	equal(t, "a missing bucket", p.fails(p.submit(fetch("GET", "gone", "a")), "store_refused").Error.Message, "the store gone refused: NoSuchBucket")
	p.fails(p.submit(job.Request{Kind: "image.thumbnail", Input: kit.Encode(object{"image": "sluice://stores/docs/none", "width": 9})}), "source_not_found")
	p.Do("DELETE", "/v1/tenants/default", nil).Want(http.StatusNoContent)
	equal(t, "the objects", slices.Equal(objectsIn(t, minio, "shop-docs"), []string{"labels/1042.txt=" + label, "labels/empty="}), true)
}

func TestDocumentedSaveToRunsOnMinIO(t *testing.T) {
	s := newSystem(t, setup{load: heavy, config: kit.Blocks(kit.Read("docs/guides/stores.md"), "yaml")[0]})
	minio := kit.StartMinIO(t, "shop-images")
	kit.Must(minio.Client().PutObject(t.Context(), &s3.PutObjectInput{Bucket: new("shop-images"), Key: new("products/1042/original.jpg"), Body: bytes.NewReader(phonePhoto(t))}))
	p := s.start(minio.Env()...)
	url := kit.Decode[job.File](t, p.done(p.Submit(kit.ExampleRequest(t, "guides/stores.md", "image.thumbnail")).ID).Result).URL
	equal(t, "the page has "+url, strings.Contains(kit.Read("docs/guides/stores.md"), "`"+url+"`"), true)
	equal(t, "the new object", strings.HasPrefix(objectsIn(t, minio, "shop-images")[0], "products/1042/800.webp=RIFF"), true)
}
