package api

import (
	"bytes"
	"cmp"
	"errors"
	"log/slog"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// maxUploadBytes is the most that S3 takes in one PUT.
	maxUploadBytes      = 5 << 30
	maxContentTypeBytes = 255
	defaultFileKeep     = 24 * time.Hour
	uploadLinkLasts     = time.Hour
)

func init() {
	register(
		route{
			pattern: "POST /v1/files", summary: "Store the body as a file", allow: submitters, handle: (*call).createFile,
			query:     []parameter{{"tenant", "Whose jobs may read it"}, {"keep", "How long it is kept: 24h by default"}},
			bodyMedia: "application/octet-stream", reply: fileView{}, status: http.StatusCreated,
		},
		route{
			pattern: "POST /v1/uploads", summary: "Make a link to PUT a large file to", allow: submitters, handle: (*call).createUpload,
			body: uploadRequest{}, reply: fileView{}, status: http.StatusCreated,
		},
		route{pattern: "GET /v1/files/{id}", summary: "Describe a file, with a link to it", allow: readers, handle: (*call).getFile, reply: fileView{}},
		route{
			pattern: "DELETE /v1/files/{id}", summary: "Cancel the jobs that need a file, and erase it", allow: submitters,
			handle: (*call).deleteFile, status: http.StatusNoContent,
		},
		route{pattern: "GET " + blob.LinkPath, allow: public, anyQuery: true, hidden: true, handle: (*call).serveBlobLink},
		route{pattern: "PUT " + blob.LinkPath, allow: public, anyQuery: true, hidden: true, handle: (*call).serveBlobLink},
	)
}

type uploadRequest struct {
	Bytes  int64        `json:"bytes" doc:"The file's exact size, from 1 byte to 5 GiB"`
	Tenant string       `json:"tenant,omitempty" doc:"Whose jobs may read it"`
	Keep   job.Duration `json:"keep,omitempty" doc:"How long it is kept: 24h by default"`
}

type fileView struct {
	ID          string    `json:"id"`
	Source      string    `json:"source" doc:"Names it in a job's input"`
	Tenant      string    `json:"tenant"`
	ExpiresAt   time.Time `json:"expires_at" doc:"It stays longer while a job or schedule needs it"`
	Bytes       int64     `json:"bytes,omitempty" doc:"Absent until it has been uploaded"`
	ContentType string    `json:"content_type,omitempty"`
	URL         string    `json:"url,omitempty" doc:"A signed link to read it, valid for an hour"`
	UploadURL   string    `json:"upload_url,omitempty" doc:"Takes a PUT of the file, without a key, for an hour"`
}

func viewFile(file queue.File) fileView {
	return fileView{ID: file.ID, Source: "sluice://files/" + file.ID, Tenant: file.Tenant, ExpiresAt: file.ExpiresAt}
}

func (c *call) recordFile(namedTenant string, keep job.Duration, writableFor time.Duration) (queue.File, error) {
	tenant, err := c.caller.TenantFor(namedTenant)
	if err = cmp.Or(err, submit.CheckSpan("keep", keep, submit.MaxSpan)); err != nil {
		return queue.File{}, err
	}
	id := queue.NewFileID()
	file := queue.File{ID: id, Tenant: tenant, Folder: blob.Folder(tenant, id)}
	return c.jobs.Queue.CreateFile(c.ctx, file, cmp.Or(time.Duration(keep), defaultFileKeep), writableFor)
}

// abandonFile drops the record of a file whose blob could not be had.
func (c *call) abandonFile(file queue.File, cause error) error {
	_ = c.jobs.Queue.DeleteFile(c.ctx, file.Tenant, file.ID) // Failing that, it expires.
	return blobFailure(cause)
}

func (c *call) createFile() error {
	keep, err := c.durationQuery("keep")
	if err != nil {
		return err
	}
	content, err := c.readBody()
	if err != nil {
		return err
	}
	if len(content) == 0 {
		return refuse(http.StatusBadRequest, "the body is empty: send the file as the body")
	}
	contentType, err := fileContentType(c.r.Header.Get("Content-Type"), content)
	if err != nil {
		return err
	}
	file, err := c.recordFile(c.query.Get("tenant"), job.Duration(keep), 0)
	if err != nil {
		return err
	}
	if err := c.jobs.Blobs.Put(c.ctx, submit.FileKey(file), contentType, bytes.NewReader(content)); err != nil {
		return c.abandonFile(file, err)
	}
	// If its tenant was erased meanwhile, nothing else knows of the blob.
	if _, err := c.jobs.Queue.File(c.ctx, file.Tenant, file.ID); errors.Is(err, queue.ErrNotFound) {
		c.deleteBlobsNow(file.Folder)
		return refuse(http.StatusConflict, "the file expired or was erased while it was being stored")
	}
	c.log(slog.LevelInfo, "file stored", "file", file.ID, "tenant", file.Tenant, "bytes", len(content))
	view := viewFile(file)
	view.Bytes, view.ContentType = int64(len(content)), contentType
	return c.reply(http.StatusCreated, view)
}

func fileContentType(header string, content []byte) (string, error) {
	mediaType, _, err := mime.ParseMediaType(header)
	switch {
	case header == "" || mediaType == "application/x-www-form-urlencoded": // What curl says of any body.
		return http.DetectContentType(content), nil
	case mediaType == "multipart/form-data":
		return "", refuseField(http.StatusUnsupportedMediaType, "Content-Type", "is a form: send the file itself as the body, as curl --data-binary @FILE does")
	case err != nil || len(header) > maxContentTypeBytes:
		return "", job.Invalid("Content-Type", "must be a media type of at most %d bytes", maxContentTypeBytes)
	}
	return header, nil
}

func (c *call) createUpload() error {
	var request uploadRequest
	if err := c.decode(&request); err != nil {
		return err
	}
	if request.Bytes < 1 || request.Bytes > maxUploadBytes {
		return job.Invalid("bytes", "must be the file's size, from 1 byte to %d GiB", maxUploadBytes>>30)
	}
	file, err := c.recordFile(request.Tenant, request.Keep, uploadLinkLasts)
	if err != nil {
		return err
	}
	link, err := c.jobs.Blobs.UploadURL(c.ctx, submit.FileKey(file), request.Bytes, uploadLinkLasts)
	if err != nil {
		return c.abandonFile(file, err)
	}
	c.log(slog.LevelInfo, "upload link made", "file", file.ID, "tenant", file.Tenant, "bytes", request.Bytes)
	view := viewFile(file)
	view.UploadURL = c.absolute(link)
	return c.reply(http.StatusCreated, view)
}

func (c *call) absolute(link string) string {
	if strings.HasPrefix(link, "/") {
		return c.baseURL() + link
	}
	return link
}

func (c *call) getFile() error {
	file, err := c.jobs.Queue.File(c.ctx, c.caller.Tenant, c.r.PathValue("id"))
	if err != nil {
		return missing("file", err)
	}
	view := viewFile(file)
	info, err := c.jobs.Blobs.Stat(c.ctx, submit.FileKey(file))
	if errors.Is(err, blob.ErrNotFound) {
		return c.reply(http.StatusOK, view)
	}
	if err == nil {
		view.URL, err = c.jobs.Blobs.DownloadURL(c.ctx, submit.FileKey(file), submit.LinkLasts)
	}
	if err != nil {
		return blobFailure(err)
	}
	view.Bytes, view.ContentType, view.URL = info.Bytes, info.ContentType, c.absolute(view.URL)
	return c.reply(http.StatusOK, view)
}

func (c *call) deleteFile() error {
	file, err := c.jobs.Queue.File(c.ctx, c.caller.Tenant, c.r.PathValue("id"))
	if err == nil {
		err = unlessGone(c.jobs.Queue.DeleteFile(c.ctx, c.caller.Tenant, file.ID))
	}
	if err != nil {
		return missing("file", c.unfinished(err))
	}
	c.log(slog.LevelInfo, "file deleted", "file", file.ID)
	c.deleteBlobsNow(file.Folder)
	return c.noContent()
}

// serveBlobLink serves the folder store's signed links. S3 serves its own.
func (c *call) serveBlobLink() error {
	links, serves := c.jobs.Blobs.(http.Handler)
	if !serves {
		return refuse(http.StatusNotFound, "this deployment's links lead to its bucket")
	}
	links.ServeHTTP(c.w, c.r)
	return nil
}
