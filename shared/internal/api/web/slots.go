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

// A socket holds no Lambda, but a part of the dispatcher's time.
const defaultMaxSockets = 1000

// pool gives a tenant half of the slots, unless its share is configured.
func pool(name string, size, share int) access.Pool {
	return access.Pool{Name: name, Size: size, Share: cmp.Or(share, max(size/2, 1))}
}

// HoldStream takes one of the max_streams slots, and one of tenant's share of them, until release is called.
func (c *Call) HoldStream(tenant string) (release func(), err error) {
	streams := pool("streams", cmp.Or(c.MaxStreams, defaultMaxStreams), c.TenantStreams)
	release, err = c.hold(streams, tenant)
	return release, refuseFull(streams, err)
}

// HoldSocket is HoldStream for max_sockets.
func (c *Call) HoldSocket(tenant string) (release func(), err error) {
	release, err = c.hold(c.sockets(), tenant)
	return release, refuseFull(c.sockets(), err)
}

// HoldSocketFor takes the slot of a socket that outlasts the request.
func (c *Call) HoldSocketFor(connection, tenant string, atMost time.Duration) error {
	return refuseFull(c.sockets(), c.Access.Hold(c.Ctx, access.Slot{Pool: c.sockets(), ID: connection, Tenant: tenant}, atMost))
}

func (c *Call) sockets() access.Pool {
	return pool(access.SocketPool, cmp.Or(c.MaxSockets, defaultMaxSockets), c.TenantSockets)
}

// refuseFull names the setting whose slots are taken, if that is what err says.
func refuseFull(from access.Pool, err error) error {
	const remedy = "try again, or read the job with ?wait="
	var p *Problem
	switch {
	case errors.Is(err, access.ErrNoSlot):
		p = Refuse(http.StatusTooManyRequests, "all %d %s of max_%[2]s are open: %s", from.Size, from.Name, remedy)
	case errors.Is(err, access.ErrNoTenantSlot):
		p = Refuse(http.StatusTooManyRequests, "all %d %s of the tenant's share, tenant_%[2]s, are open: %s", from.Share, from.Name, remedy)
	default:
		return err
	}
	p.Code, p.RetryAfter = "max_"+from.Name, 5*time.Second
	return p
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
