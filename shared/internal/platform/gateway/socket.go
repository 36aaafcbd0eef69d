package gateway

import (
	"context"
	"net/http"
	"net/url"
)

// Sockets takes what a WebSocket API says of a connection once that is open.
type Sockets interface {
	Message(ctx context.Context, connection string, message []byte) error
	Disconnect(ctx context.Context, connection string) error
}

type connectionKey struct{}

// Connection names the socket that a request asks a WebSocket API to open, which a 2xx does. It is empty for any other request.
func Connection(ctx context.Context) string {
	connection, _ := ctx.Value(connectionKey{}).(string)
	return connection
}

// onSocket makes a connection the request that it would be of a local server. A WebSocket API has no paths, so the query names the job.
func (e *event) onSocket(ctx context.Context, h http.Handler, sockets Sockets) (any, error) {
	ctx, cancel := context.WithTimeout(ctx, min(timeLeft(ctx), bufferedTime))
	defer cancel()
	connection := e.Context.ConnectionID
	switch e.Context.EventType {
	case "MESSAGE":
		return reply{Status: http.StatusOK}, sockets.Message(ctx, connection, []byte(e.Body))
	case "DISCONNECT":
		return reply{Status: http.StatusOK}, sockets.Disconnect(ctx, connection)
	}
	e.Method, e.Path = http.MethodGet, "/v1/jobs/"+url.PathEscape(e.Query["job"])+"/socket"
	r, err := e.request()
	if err != nil {
		return nil, err
	}
	return buffer(h, r.WithContext(context.WithValue(ctx, connectionKey{}, connection)), false), nil
}
