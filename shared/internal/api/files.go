package api

import (
	"bytes"
	"cmp"
	"errors"
	"log/slog"
	"mime"
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	maxContentTypeBytes = 255
	defaultFileKeep     = 24 * time.Hour
	uploadLinkLasts     = time.Hour
)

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

func (s *server) recordFile(c *web.Call, namedTenant string, keep job.Duration, writableFor time.Duration) (queue.File, error) {
	tenant, err := c.Caller.TenantFor(namedTenant)
	if err = cmp.Or(err, submit.CheckSpan("keep", keep, submit.MaxSpan)); err != nil {
		return queue.File{}, err
	}
	id := queue.NewFileID()
	file := queue.File{ID: id, Tenant: tenant, Folder: blob.Folder(tenant, id)}
	return s.Queue.CreateFile(c.Ctx, file, cmp.Or(time.Duration(keep), defaultFileKeep), writableFor)
}

// abandonFile drops the record of a file whose blob could not be had.
func (s *server) abandonFile(c *web.Call, file queue.File, cause error) error {
	_ = s.Queue.DeleteFile(c.Ctx, file.Tenant, file.ID) // Failing that, it expires.
	return store.BlobFailure(cause)
}

func (s *server) createFile(c *web.Call) error {
	keep, err := c.DurationQuery("keep")
	if err != nil {
		return err
	}
	content, err := c.ReadBody()
	if err != nil {
		return err
	}
	if len(content) == 0 {
		return web.Refuse(http.StatusBadRequest, "the body is empty: send the file as the body")
	}
	contentType, err := fileContentType(c.R.Header.Get("Content-Type"), content)
	if err != nil {
		return err
	}
	file, err := s.recordFile(c, c.Query.Get("tenant"), job.Duration(keep), 0)
	if err != nil {
		return err
	}
	if err := s.Blobs.Put(c.Ctx, submit.FileKey(file), contentType, bytes.NewReader(content)); err != nil {
		return s.abandonFile(c, file, err)
	}
	// If its tenant was erased meanwhile, nothing else knows of the blob.
	if _, err := s.Queue.File(c.Ctx, file.Tenant, file.ID); errors.Is(err, store.ErrNotFound) {
		s.deleteBlobsNow(c, file.Folder)
		return web.Refuse(http.StatusConflict, "the file expired or was erased while it was being stored")
	}
	c.Log(slog.LevelInfo, "file stored", "file", file.ID, "tenant", file.Tenant, "bytes", len(content))
	view := viewFile(file)
	view.Bytes, view.ContentType = int64(len(content)), contentType
	return c.Reply(http.StatusCreated, view)
}

func fileContentType(header string, content []byte) (string, error) {
	mediaType, _, err := mime.ParseMediaType(header)
	switch {
	case header == "" || mediaType == "application/x-www-form-urlencoded": // What curl says of any body.
		return http.DetectContentType(content), nil
	case mediaType == "multipart/form-data":
		return "", web.RefuseField(http.StatusUnsupportedMediaType, "Content-Type", "is a form: send the file itself as the body, as curl --data-binary @FILE does")
	case err != nil || len(header) > maxContentTypeBytes:
		return "", job.Invalid("Content-Type", "must be a media type of at most %d bytes", maxContentTypeBytes)
	}
	return header, nil
}

func (s *server) createUpload(c *web.Call) error {
	var request uploadRequest
	if err := c.Decode(&request); err != nil {
		return err
	}
	if request.Bytes < 1 || request.Bytes > blob.MaxUploadBytes {
		return job.Invalid("bytes", "must be the file's size, from 1 byte to %d GiB", blob.MaxUploadBytes>>30)
	}
	file, err := s.recordFile(c, request.Tenant, request.Keep, uploadLinkLasts)
	if err != nil {
		return err
	}
	link, err := s.Blobs.UploadURL(c.Ctx, submit.FileKey(file), request.Bytes, uploadLinkLasts)
	if err != nil {
		return s.abandonFile(c, file, err)
	}
	c.Log(slog.LevelInfo, "upload link made", "file", file.ID, "tenant", file.Tenant, "bytes", request.Bytes)
	view := viewFile(file)
	view.UploadURL = blob.Absolute(link, c.BaseURL())
	return c.Reply(http.StatusCreated, view)
}

func (s *server) getFile(c *web.Call) error {
	file, err := s.Queue.File(c.Ctx, c.Caller.Tenant, c.R.PathValue("id"))
	if err != nil {
		return web.Missing("file", err)
	}
	view := viewFile(file)
	info, err := s.Blobs.Stat(c.Ctx, submit.FileKey(file))
	if errors.Is(err, blob.ErrNotFound) {
		return c.Reply(http.StatusOK, view)
	}
	if err == nil {
		view.URL, err = s.Blobs.DownloadURL(c.Ctx, submit.FileKey(file), submit.LinkLasts)
	}
	if err != nil {
		return store.BlobFailure(err)
	}
	view.Bytes, view.ContentType, view.URL = info.Bytes, info.ContentType, blob.Absolute(view.URL, c.BaseURL())
	return c.Reply(http.StatusOK, view)
}

func (s *server) deleteFile(c *web.Call) error {
	file, err := s.Queue.File(c.Ctx, c.Caller.Tenant, c.R.PathValue("id"))
	if err == nil {
		err = web.UnlessGone(s.Queue.DeleteFile(c.Ctx, c.Caller.Tenant, file.ID))
	}
	if err != nil {
		return web.Missing("file", unfinished(c, err))
	}
	c.Log(slog.LevelInfo, "file deleted", "file", file.ID)
	s.deleteBlobsNow(c, file.Folder)
	return c.NoContent()
}

// serveBlobLink serves the folder store's signed links. S3 serves its own.
func (s *server) serveBlobLink(c *web.Call) error {
	links, serves := s.Blobs.(http.Handler)
	if !serves {
		return web.Refuse(http.StatusNotFound, "this deployment's links lead to its bucket")
	}
	links.ServeHTTP(c.W, c.R)
	return nil
}
