package remote_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/remote"
	"github.com/sluiceq/sluice/shared/job"
)

func startWithStore(t *testing.T) (r rig, folder string) {
	folder = t.TempDir()
	return start(t, func(settings *config.Settings) {
		settings.File.Stores = map[string]config.Store{"cdn": {Folder: folder, PublicURL: "https://img.example.com/"}}
	}), folder
}

func TestWorkerOpensOnlyTheObjectsThatItsInputNames(t *testing.T) {
	r, folder := startWithStore(t)
	kit.Write(t, filepath.Join(folder, `사진 "1".csv`), "named")
	kit.Write(t, filepath.Join(folder, "other"), "hush")
	const named, missing = `sluice://stores/cdn/사진 "1".csv`, "sluice://stores/cdn/missing"
	r.submit(object{"files": []string{named, missing}}, job.Request{})
	lease := r.next().Lease
	var file job.File
	r.call("open", object{"lease": lease, "source": named}).Want(http.StatusOK).Into(&file)
	r.equal(string(r.fetch(file.URL)), "named")
	for _, source := range []string{missing, "sluice://stores/cdn/other"} {
		r.call("open", object{"lease": lease, "source": source}).Want(http.StatusNotFound)
	}
	tenant := r.keyed(object{"tenant": "acme", "stores": []string{"cdn"}})
	tenant.Do(http.MethodPost, "/v1/jobs", object{"kind": kind, "input": named}).Refused(http.StatusForbidden)
}

func TestWorkersFileReachesItsStoreWithoutASecondRun(t *testing.T) {
	r, folder := startWithStore(t)
	inTheWay := filepath.Join(folder, "model")
	kit.Check(t, os.MkdirAll(filepath.Join(inTheWay, "a"), 0o700))
	id := r.submit(1, job.Request{SaveTo: job.SaveTo{Store: "cdn", Key: "model"}})
	lease := r.next().Lease
	r.call("save", object{"lease": lease, "bytes": 1 << 30}).RefusedFor(http.StatusUnprocessableEntity, "bytes")
	r.call("step", object{"lease": lease, "name": "#result", "value": 1}).RefusedFor(http.StatusUnprocessableEntity, "name")
	var upload remote.Upload
	r.call("save", object{"lease": lease, "bytes": 7}).Want(http.StatusOK).Into(&upload)
	r.As("").Do(http.MethodPut, upload.UploadURL, "weights").Want(http.StatusOK)
	for range 2 {
		r.finish(lease, object{"url": upload.URL}).Want(http.StatusOK)
	}
	r.equal(r.Await(id, job.Failed).Error.Code, "store_refused")

	kit.Check(t, os.RemoveAll(inTheWay))
	r.Do(http.MethodPost, "/v1/jobs/"+id+"/retry", nil).Want(http.StatusOK)
	r.equal(len(r.claim(1, "20s")), 0)
	r.equal(string(r.Await(id, job.Done).Result), `{"url":"https://img.example.com/model"}`)
	r.equal(string(kit.Must(os.ReadFile(inTheWay))), "weights")
}
