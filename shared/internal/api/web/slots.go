package web

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store/access"
)

// Each open request holds a Lambda, from the pool that workers also draw on.
const (
	defaultMaxStreams = 100
	defaultMaxWaits   = 100
)

// pool gives a tenant half of the slots, unless its share is configured.
func pool(name string, size, share int) access.Pool {
	return access.Pool{Name: name, Size: size, Share: cmp.Or(share, max(size/2, 1))}
}

// HoldStream takes one of the max_streams slots, and one of tenant's share of them, until release is called.
func (c *Call) HoldStream(tenant string) (release func(), err error) {
	streams := pool("streams", cmp.Or(c.MaxStreams, defaultMaxStreams), c.TenantStreams)
	release, err = c.hold(streams, tenant)
	var p *Problem
	switch {
	case errors.Is(err, access.ErrNoSlot):
		p = Refuse(http.StatusTooManyRequests, "all %d streams of max_streams are open: try again, or read the job with ?wait=", streams.Size)
	case errors.Is(err, access.ErrNoTenantSlot):
		p = Refuse(http.StatusTooManyRequests, "all %d streams of the tenant's share, tenant_streams, are open: try again, or read the job with ?wait=", streams.Share)
	default:
		return release, err
	}
	p.Code, p.RetryAfter = "max_streams", 5*time.Second
	return nil, p
}

// HoldWait is HoldStream for max_waits. With no slot free, it gives no release and no error.
func (c *Call) HoldWait(tenant string) (release func(), err error) {
	if !c.Deployed && c.MaxWaits == 0 && c.TenantWaits == 0 {
		return func() {}, nil // A wait holds only a goroutine.
	}
	release, err = c.hold(pool("open_waits", cmp.Or(c.MaxWaits, defaultMaxWaits), c.TenantWaits), tenant)
	if errors.Is(err, access.ErrNoSlot) || errors.Is(err, access.ErrNoTenantSlot) {
		return nil, nil
	}
	return release, err
}

func (c *Call) hold(from access.Pool, tenant string) (release func(), err error) {
	slot := access.Slot{Pool: from, ID: rand.Text(), Tenant: tenant}
	if err := c.Access.Hold(c.Ctx, slot, c.Lease); err != nil {
		return nil, err
	}

	// A slot that cannot be renewed or released lapses by itself.
	ctx, stop, released := context.WithoutCancel(c.Ctx), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(released)
		for {
			select {
			case <-time.After(c.Lease / 3):
				_ = c.Access.Hold(ctx, slot, c.Lease)
			case <-stop:
				_ = c.Access.Release(ctx, slot)
				return
			}
		}
	}()
	return func() {
		close(stop)
		<-released
	}, nil
}
