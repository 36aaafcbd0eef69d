// Package web is what the API's protocols share: a request, its caller, and
// the problems that answer it.
package web

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store/access"
)

// Options say how callers are let in.
type Options struct {
	Access *access.Store
	// AdminKey gives the first admin key, or nothing if none is configured.
	AdminKey func(context.Context) (string, error)
	// CheckStores, if set, must pass before a request may touch them.
	CheckStores func(context.Context) error
	// Deployed says that requests come through API Gateway, and always need a key.
	Deployed bool
	// StandIn says that the LLM provider is the built-in echo.
	StandIn bool
	// PublicURL is the API's address in links. Empty means the request's own.
	PublicURL   string
	CORSOrigins []string
	// These six are as config.File has them.
	MaxStreams, TenantStreams, MaxWaits, TenantWaits, MaxSockets, TenantSockets int
	// A slot lapses after Lease, unless it is renewed.
	Lease time.Duration
}

type server struct {
	Options
	mux    *http.ServeMux
	routes []Route
}

// Serve gives the handler of the routes.
func Serve(options Options, routes []Route) http.Handler {
	s := &server{Options: options, mux: http.NewServeMux(), routes: routes}
	for _, route := range routes {
		s.mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(route, w, r) })
	}
	unmatched := Route{Allow: Public, Handle: (*Call).refuseUnmatched}
	s.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { s.serve(unmatched, w, r) })
	return s
}

func (s *server) serve(route Route, w http.ResponseWriter, r *http.Request) {
	c := &Call{server: s, route: route, W: &replyWriter{ResponseWriter: w}, R: r, Ctx: r.Context()}
	defer c.recoverPanic()
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	c.allowOrigin()
	err := c.admit()
	if err == nil {
		err = c.readQuery()
	}
	if err == nil {
		err = route.Handle(c)
	}
	if err != nil {
		c.fail(err)
	}
}

func (c *Call) recoverPanic() {
	switch cause := recover(); cause {
	case nil:
	case http.ErrAbortHandler:
		panic(cause)
	default:
		// The value may hold a user's text.
		slog.Error("a request handler panicked", "route", c.route.Pattern, "type", fmt.Sprintf("%T", cause), "stack", string(debug.Stack()))
		if c.W.Begun {
			panic(http.ErrAbortHandler)
		}
		c.WriteProblem(internalProblem())
	}
}

// refuseUnmatched tells a wrong method from a wrong path, and answers a browser's preflight.
func (c *Call) refuseUnmatched() error {
	served := c.adoptProtocol()
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if _, pattern := c.mux.Handler(&http.Request{Method: method, Host: c.R.Host, URL: c.R.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return Refuse(http.StatusNotFound, "there is no such route: %s", served)
	}
	methods := strings.Join(allowed, ", ")
	c.W.Header().Set("Allow", methods)
	if c.R.Method == http.MethodOptions {
		return c.answerPreflight(methods)
	}
	return Refuse(http.StatusMethodNotAllowed, "this path takes %s", methods)
}

// adoptProtocol refuses a path in the form that its neighbours' clients read, and says what is served there.
func (c *Call) adoptProtocol() (served string) {
	root, _, _ := strings.Cut(strings.TrimPrefix(c.R.URL.Path, "/"), "/")
	var patterns []string
	for _, route := range c.routes {
		if route.WriteProblem != nil && strings.Contains(route.Pattern, " /"+root+"/") {
			c.route.WriteProblem, patterns = route.WriteProblem, append(patterns, strings.Replace(route.Pattern, "...}", "}", 1))
		}
	}
	if patterns == nil {
		return "/openapi.json lists them"
	}
	return "Sluice serves " + strings.Join(patterns, ", ")
}
