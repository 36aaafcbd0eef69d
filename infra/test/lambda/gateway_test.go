//go:build linux

package lambda

import (
	"net/http"
	"strings"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/restapi"
)

func (c *cloud) restAPI() restapi.Gateway {
	gateway := restapi.Gateway{Function: "Api", Invoke: c.tryInvoke}
	if c.host != nil {
		gateway.Stream = c.host.Stream
	}
	return gateway
}

// gateway serves the REST API, and returns an admin's client.
func (c *cloud) gateway() kit.Client {
	return kit.Client{T: c.t, URL: kit.Serve(c.t, c.restAPI().Handler().ServeHTTP) + restapi.Stage, Key: adminKey}
}

// follow reads a signed link, with no key. The stand-in has no certificate.
func follow(api kit.Client, link string) []byte {
	api.T.Helper()
	return api.As("").Do(http.MethodGet, strings.Replace(link, "https:", "http:", 1), nil).Want(http.StatusOK).Body
}
