// Package gateway serves an http.Handler from Lambda, behind API Gateway.
package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"time"
)

const (
	// bufferedTime leaves a second of API Gateway's 29 for a cold start and the reply.
	bufferedTime = 28 * time.Second
	// maxMargin is kept back from the invocation, so that a stream ends cleanly.
	maxMargin = 5 * time.Second
)

// Handler returns a function for lambda.Start. It takes the events of REST,
// HTTP and WebSocket APIs, and streams its reply where the stage says that the
// route has a STREAM integration.
//
// A request's context ends shortly before API Gateway or Lambda would give up.
// Its X-Forwarded-Proto and X-Forwarded-Prefix headers are always the
// adapter's own, and with Host they give the API's public address.
func Handler(h http.Handler, sockets Sockets) func(context.Context, json.RawMessage) (any, error) {
	return func(ctx context.Context, raw json.RawMessage) (any, error) {
		var e event
		if err := json.Unmarshal(raw, &e); err != nil {
			return nil, fmt.Errorf("not an API Gateway event: %w", err)
		}
		if e.Context.ConnectionID != "" {
			return e.onSocket(ctx, h, sockets)
		}
		r, err := e.request()
		if err != nil {
			return nil, err
		}
		if e.streams() {
			return stream(ctx, h, r), nil
		}
		ctx, cancel := context.WithTimeout(ctx, min(timeLeft(ctx), bufferedTime))
		defer cancel()
		return buffer(h, r.WithContext(ctx), e.isV2()), nil
	}
}

// timeLeft is the invocation's remaining time, less a margin.
func timeLeft(ctx context.Context) time.Duration {
	left := 15 * time.Minute
	if deadline, ok := ctx.Deadline(); ok {
		left = time.Until(deadline)
	}
	return left - min(left/10, maxMargin)
}

// serve reports whether h returned. As under net/http, a panic costs one
// request and not the process.
func serve(h http.Handler, w http.ResponseWriter, r *http.Request) (returned bool) {
	defer func() {
		if p := recover(); p != nil && p != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so
			slog.Error("request handler panicked", "type", fmt.Sprintf("%T", p), "stack", string(debug.Stack()))
		}
	}()
	h.ServeHTTP(w, r)
	return true
}

const panicDetail = "The request could not be completed."

// fail writes a 500 in the API's error format.
func fail(w http.ResponseWriter, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(http.StatusInternalServerError)
	_ = json.NewEncoder(w).Encode(map[string]any{
		"status": http.StatusInternalServerError,
		"title":  http.StatusText(http.StatusInternalServerError),
		"detail": detail,
	})
}
