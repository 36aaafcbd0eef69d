package client

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

// Upload describes a file to store. Only Content is required.
type Upload struct {
	// Content is read from its start, and has from 1 byte to 5 GiB.
	Content     io.ReadSeeker
	ContentType string
	// Tenant is whose jobs may read it.
	Tenant string
	// Keep is how long it is kept if no job needs it. Zero means a day.
	Keep time.Duration
}

// Upload stores a file, and gives the source that names it in a job's input.
func (c *Client) Upload(ctx context.Context, upload Upload) (source string, err error) {
	size, err := upload.Content.Seek(0, io.SeekEnd)
	if err != nil {
		return "", err
	}
	var file struct {
		Source    string
		UploadURL string `json:"upload_url"`
	}
	asked := map[string]any{"bytes": size, "tenant": upload.Tenant, "keep": job.Duration(upload.Keep)}
	if err := c.insist(ctx, http.MethodPost, "/v1/uploads", asked, &file); err != nil {
		return "", err
	}
	return file.Source, c.retry(ctx, func() error {
		if _, err := upload.Content.Seek(0, io.SeekStart); err != nil {
			return err
		}
		// The link is signed, and may lead to a bucket, which must not get the key.
		request, err := http.NewRequestWithContext(ctx, http.MethodPut, file.UploadURL, io.NopCloser(upload.Content))
		if err != nil {
			return err
		}
		request.ContentLength = size
		request.Header.Set("Content-Type", cmp.Or(upload.ContentType, "application/octet-stream"))
		response, err := c.send(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
}
