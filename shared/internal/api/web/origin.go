package web

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// requireLoopback keeps web pages away from an API without keys: a foreign Host
// is DNS rebinding, and a foreign Origin is another site's script or form.
func (c *Call) requireLoopback() error {
	const remedy = "set SLUICE_ADMIN_KEY to serve other addresses"
	host := (&url.URL{Host: c.R.Host}).Hostname()
	if address, _ := netip.ParseAddr(host); !address.IsLoopback() && !strings.EqualFold(host, "localhost") {
		return RefuseField(http.StatusForbidden, "Host", "is not a loopback address: "+remedy)
	}
	// A wildcard does not count here: it would make every site an admin.
	if origin := c.R.Header.Get("Origin"); origin != "" && origin != "http://"+c.R.Host && !slices.Contains(c.CORSOrigins, origin) {
		return RefuseField(http.StatusForbidden, "Origin", "is foreign: list it in cors_origins")
	}
	return nil
}

func (c *Call) originAllowed() bool {
	origin, allowed := c.R.Header.Get("Origin"), c.CORSOrigins
	return origin != "" && (slices.Contains(allowed, origin) || slices.Contains(allowed, "*"))
}

// allowOrigin lets a configured origin's scripts read the reply, be it an error or not.
func (c *Call) allowOrigin() {
	if len(c.CORSOrigins) > 0 {
		c.W.Header().Set("Vary", "Origin")
	}
	if c.originAllowed() {
		c.W.Header().Set("Access-Control-Allow-Origin", c.R.Header.Get("Origin"))
		c.W.Header().Set("Access-Control-Expose-Headers", "*")
	}
}

func (c *Call) answerPreflight(methods string) error {
	if c.originAllowed() {
		c.W.Header().Set("Access-Control-Allow-Methods", methods)
		c.W.Header().Set("Access-Control-Allow-Headers", c.R.Header.Get("Access-Control-Request-Headers"))
		c.W.Header().Set("Access-Control-Max-Age", "7200")
	}
	return c.NoContent()
}
