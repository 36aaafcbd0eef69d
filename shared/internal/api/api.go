// Package api is Sluice's HTTP interface. Each file registers its own routes,
// and /openapi.json is made from what they register.
package api

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"
	"sync/atomic"

	"github.com/sluiceq/sluice/shared/internal/submit"
)

// Options say how callers are authenticated.
type Options struct {
	// AdminKey gives the first admin key, or nothing if none is configured.
	AdminKey func(context.Context) (string, error)
	// Deployed says that requests come through API Gateway, and always need a key.
	Deployed bool
}

type server struct {
	jobs    *submit.Service
	options Options
	mux     *http.ServeMux
	linkKey atomic.Pointer[cachedLinkKey]
}

// New returns the API. It makes no connection until the first request.
func New(service *submit.Service, options Options) http.Handler {
	s := &server{jobs: service, options: options, mux: http.NewServeMux()}
	for _, route := range routes {
		s.mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(route, w, r) })
	}
	unmatched := route{allow: public, handle: (*call).refuseUnmatched}
	s.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { s.serve(unmatched, w, r) })
	return s.mux
}

func (s *server) serve(route route, w http.ResponseWriter, r *http.Request) {
	c := &call{server: s, route: route, w: &replyWriter{ResponseWriter: w}, r: r, ctx: r.Context()}
	defer c.recoverPanic()
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	c.allowOrigin()
	err := c.admit()
	if err == nil {
		err = c.readQuery()
	}
	if err == nil {
		err = route.handle(c)
	}
	if err != nil {
		c.fail(err)
	}
}

func (c *call) recoverPanic() {
	switch cause := recover(); cause {
	case nil:
	case http.ErrAbortHandler:
		panic(cause)
	default:
		// The value may hold a user's text.
		slog.Error("a request handler panicked", "route", c.route.pattern, "type", fmt.Sprintf("%T", cause), "stack", string(debug.Stack()))
		if c.w.begun {
			panic(http.ErrAbortHandler)
		}
		c.writeProblem(internalProblem())
	}
}

// refuseUnmatched tells a wrong method from a wrong path, and answers a browser's preflight.
func (c *call) refuseUnmatched() error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if _, pattern := c.mux.Handler(&http.Request{Method: method, Host: c.r.Host, URL: c.r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return refuse(http.StatusNotFound, "there is no such route: /openapi.json lists them")
	}
	methods := strings.Join(allowed, ", ")
	c.w.Header().Set("Allow", methods)
	if c.r.Method == http.MethodOptions {
		return c.answerPreflight(methods)
	}
	return refuse(http.StatusMethodNotAllowed, "this path takes %s", methods)
}
