package e2e

import (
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
	s := newSystem(t, setup{})
	minio := kit.StartMinIO(t)
	p := s.start(minio.Env()...)
	worker := kit.PythonWorker("shared/python/tests/tasks.py", p.URL, "", "--kinds", "test.upper")
	kit.Spawn(t, worker, worker.Env...).AwaitLog("working as")
	done := p.done(p.submit(job.Request{Kind: "test.upper", Input: kit.Encode(object{"source": p.Upload("tea")})}))
	link := kit.Decode[job.File](t, done.Result).URL
	equal(t, "the link leads to MinIO", strings.HasPrefix(link, minio.URL), true)
	equal(t, "the file", string(p.ok("GET", link, nil)), "TEA")
}
