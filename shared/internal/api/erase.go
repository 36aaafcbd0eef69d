package api

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/submit"
)

func init() {
	register(route{
		pattern: "DELETE /v1/tenants/{tenant}", summary: "Cancel and erase everything of a tenant", allow: submitters,
		handle: (*call).eraseTenant, status: http.StatusNoContent,
	})
}

func (c *call) eraseTenant() error {
	tenant, err := c.tenantFilter(c.r.PathValue("tenant"))
	if err != nil {
		return err
	}
	erase := func(sparedKey string) error {
		return c.jobs.Queue.EraseTenant(c.ctx, tenant, sparedKey, markedDeleter{c.jobs.Blobs}, blob.TenantFolder(tenant))
	}
	// A tenant's own key outlasts the first pass, so that it can ask again after a
	// failure. The second pass takes the key, and whatever it made meanwhile.
	if err = erase(c.keyID); err == nil && c.role == roleTenant {
		err = erase("")
	}
	if err != nil {
		return c.unfinished(err)
	}
	c.log(slog.LevelInfo, "tenant erased", "tenant", tenant)
	return c.noContent()
}

// markedDeleter tells the blob store's failures from Redis's.
type markedDeleter struct{ blobs blob.Store }

func (d markedDeleter) DeleteFolder(ctx context.Context, folder string) error {
	return blobFailure(d.blobs.DeleteFolder(ctx, folder))
}

func blobFailure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", submit.ErrBlobStore, err)
}

// unfinished is for work that goes on where it stopped: running out of time is then no fault of Redis's.
func (c *call) unfinished(err error) error {
	if deadline, has := c.ctx.Deadline(); has && !time.Now().Before(deadline) {
		return unavailable("unfinished", time.Second, "part is done, and there was no time for the rest: send the request again")
	}
	return err
}
