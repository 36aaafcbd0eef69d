// Package api is Sluice's HTTP interface. It has the handlers of its own
// protocol, and routes.go lists those of all.
package api

import (
	"net/http"
	"sync/atomic"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/sockets"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
)

// Options are what the handlers work on.
type Options struct {
	web.Options
	Queue  *queue.Store
	Blobs  blob.Store
	Submit *submit.Service
	// Links makes those that a reference to a parent's file becomes, for remote workers.
	Links submit.Links
	// Models are the names of the models that have a route.
	Models []string
	// Endpoints are the names that http.request may call.
	Endpoints []string
	// BuiltIn are the kinds that /openapi.json describes. It needs no key, so it has none of a user's.
	BuiltIn []submit.Kind
	Sockets *sockets.Service
	// SocketURL is the address of the WebSocket API, if API Gateway has one.
	SocketURL string
}

type server struct {
	Options
	jobs    submit.Reader
	linkKey atomic.Pointer[cachedLinkKey]
}

// New returns the API. It makes no connection until the first request.
func New(options Options) http.Handler {
	s := &server{Options: options, jobs: submit.Reader{Queue: options.Queue, Blobs: options.Blobs}}
	return web.Serve(options.Options, s.routes())
}
