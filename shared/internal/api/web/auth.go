package web

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/access"
)

// Roles is a set of roles.
type Roles uint16

// The roles, and the sets of them that routes allow.
const (
	RoleTenant Roles = 1 << iota
	RoleService
	RoleViewer
	RoleAdmin
	RoleMonitor
	RoleWorker
	// Public routes need no key.
	Public
	// SignedLink admits a request with a signature parameter in place of a key. Its handler checks that.
	SignedLink
	// Unguarded routes answer even where the API refuses everything else.
	Unguarded

	// Readers must be shown only what c.Caller.Tenant may see.
	Readers    = RoleTenant | RoleService | RoleViewer | RoleAdmin
	Submitters = RoleTenant | RoleService | RoleAdmin
	// Overseers see every tenant.
	Overseers = RoleService | RoleViewer | RoleAdmin
	// Workers must be held to c.Caller.MayWork.
	Workers = RoleAdmin | RoleWorker
)

var roleNames = [...]string{"tenant", "service", "viewer", "admin", "monitor", "worker"}

// RoleNamed gives no role for an unknown name.
func RoleNamed(name string) Roles {
	for i := range roleNames {
		if roleNames[i] == name {
			return 1 << i
		}
	}
	return 0
}

// Names are those that keys are given.
func (r Roles) Names() (names []string) {
	for i, name := range roleNames {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// KeyPrefix begins a stored key. Then come its id, an underscore and its secret.
const KeyPrefix = "sluice_"

// admit decides whether the request may go on, and sets who is calling.
func (c *Call) admit() error {
	allow := c.route.Allow
	if allow&Unguarded != 0 && c.Deployed {
		return c.checkStores()
	}
	adminKey, err := c.AdminKey(c.Ctx)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", Unavailable("admin_key_unavailable", 2*time.Second, "the admin key cannot be read"), err)
	case adminKey == "" && c.Deployed:
		return Refuse(http.StatusUnauthorized, "this deployment has no admin key, and serves nothing until SLUICE_ADMIN_KEY_SECRET or SLUICE_ADMIN_KEY is set")
	case adminKey == "":
		if err := cmp.Or(c.requireLoopback(), c.refuseForwarded(), c.refuseStranger()); err != nil {
			return err
		}
	}
	if allow&Public != 0 {
		return nil
	}
	if err := c.checkStores(); err != nil {
		return err
	}
	if allow&Unguarded != 0 || allow&SignedLink != 0 && c.R.URL.Query().Has("signature") {
		return nil
	}
	if err := c.identify(adminKey); err != nil {
		return err
	}
	c.Caller.Trace, c.Caller.StandIn, c.Caller.BaseURL = traceparent(c.R.Header.Get("Traceparent")), c.StandIn, c.BaseURL()
	if c.Role&allow == 0 {
		return Refuse(http.StatusForbidden, "this needs a key whose role is %s", strings.Join(allow.Names(), " or "))
	}
	return nil
}

func (c *Call) checkStores() error {
	if c.CheckStores == nil {
		return nil
	}
	return c.CheckStores(c.Ctx)
}

func (c *Call) identify(adminKey string) error {
	scheme, key, _ := strings.Cut(c.R.Header.Get("Authorization"), " ")
	if key = strings.TrimSpace(key); !strings.EqualFold(scheme, "Bearer") {
		key = ""
	}
	rest, isStored := strings.CutPrefix(key, KeyPrefix)
	// With authentication off, SDKs still send a made-up key. A stored key keeps its role.
	if adminKey == "" && !isStored || adminKey != "" && SameHash(HashOf(key), HashOf(adminKey)) {
		c.Role = RoleAdmin
		return nil
	}
	if key == "" {
		return Refuse(http.StatusUnauthorized, "this needs a key: send the header Authorization: Bearer KEY")
	}
	if isStored {
		id, _, _ := strings.Cut(rest, "_")
		stored, err := c.Access.Key(c.Ctx, id)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if SameHash(HashOf(key), stored.Hash) {
			if stored.Expired() {
				return Refuse(http.StatusUnauthorized, "%v", access.ErrExpired)
			}
			c.Role, c.KeyID, c.Caller = RoleNamed(stored.Role), stored.ID, c.Caller.With(stored)
			return nil
		}
	}
	return Refuse(http.StatusUnauthorized, "the key is wrong, or has been revoked")
}

// StillAdmitted refuses a request whose key has been revoked or has expired since it began. Call it
// before each part of a reply that lasts.
func (c *Call) StillAdmitted() error {
	if c.KeyID == "" {
		return nil
	}
	if why := c.Access.Ended(c.Ctx, c.KeyID); why != nil {
		return Refuse(http.StatusUnauthorized, "%v", why)
	}
	return nil
}

// HashOf needs no salt or stretching: a stored key is too random to guess.
func HashOf(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

// SameHash takes the same time wherever two hashes differ.
func SameHash(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
