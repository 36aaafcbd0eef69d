package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

// roles is a set of roles.
type roles uint8

const (
	roleTenant roles = 1 << iota
	roleService
	roleViewer
	roleAdmin
	// public routes need no key.
	public
	// signedLink admits a request with a signature parameter in place of a key. Its handler checks that.
	signedLink
	// unguarded routes answer even where the API refuses everything else.
	unguarded

	// readers must be shown only what c.caller.Tenant may see.
	readers    = roleTenant | roleService | roleViewer | roleAdmin
	submitters = roleTenant | roleService | roleAdmin
	// overseers see every tenant.
	overseers = roleService | roleViewer | roleAdmin
)

var roleNames = [...]string{"tenant", "service", "viewer", "admin"}

// roleNamed gives no role for an unknown name.
func roleNamed(name string) roles {
	for i := range roleNames {
		if roleNames[i] == name {
			return 1 << i
		}
	}
	return 0
}

func (r roles) names() (names []string) {
	for i, name := range roleNames {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// A stored key is keyPrefix, its id, an underscore and its secret.
const keyPrefix = "sluice_"

// admit decides whether the request may go on, and sets who is calling.
func (c *call) admit() error {
	c.caller.Trace = traceparent(c.r.Header.Get("Traceparent"))
	allow := c.route.allow
	if allow&unguarded != 0 && c.options.Deployed {
		return nil
	}
	adminKey, err := c.options.AdminKey(c.ctx)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", unavailable("admin_key_unavailable", 2*time.Second, "the admin key cannot be read"), err)
	case adminKey == "" && c.options.Deployed:
		return refuse(http.StatusUnauthorized, "this deployment has no admin key, and serves nothing until SLUICE_ADMIN_KEY_SECRET or SLUICE_ADMIN_KEY is set")
	case adminKey == "":
		if err := c.requireLoopback(); err != nil {
			return err
		}
	}
	if allow&(public|unguarded) != 0 || allow&signedLink != 0 && c.r.URL.Query().Has("signature") {
		return nil
	}
	if err := c.identify(adminKey); err != nil {
		return err
	}
	if c.role&allow == 0 {
		return refuse(http.StatusForbidden, "this needs a key whose role is %s", strings.Join(allow.names(), " or "))
	}
	return nil
}

func (c *call) identify(adminKey string) error {
	scheme, key, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
	if key = strings.TrimSpace(key); !strings.EqualFold(scheme, "Bearer") {
		key = ""
	}
	rest, isStored := strings.CutPrefix(key, keyPrefix)
	// With authentication off, SDKs still send a made-up key. A stored key keeps its role.
	if adminKey == "" && !isStored || adminKey != "" && sameHash(hashOf(key), hashOf(adminKey)) {
		c.role = roleAdmin
		return nil
	}
	if key == "" {
		return refuse(http.StatusUnauthorized, "this needs a key: send the header Authorization: Bearer KEY")
	}
	if isStored {
		id, _, _ := strings.Cut(rest, "_")
		stored, err := c.jobs.Queue.Key(c.ctx, id)
		if err != nil && !errors.Is(err, queue.ErrNotFound) {
			return err
		}
		if sameHash(hashOf(key), stored.Hash) {
			c.role, c.keyID, c.caller.Tenant, c.caller.Kinds = roleNamed(stored.Role), stored.ID, stored.Tenant, stored.Kinds
			return nil
		}
	}
	return refuse(http.StatusUnauthorized, "the key is wrong, or has been revoked")
}

// hashOf needs no salt or stretching: a stored key is too random to guess.
func hashOf(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

func sameHash(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
