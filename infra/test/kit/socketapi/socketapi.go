// Package socketapi stands in for an API Gateway WebSocket API on loopback. It holds
// the sockets, invokes a function for what they say, and has the management API.
package socketapi

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

	"github.com/aws/aws-lambda-go/events"
	"github.com/coder/websocket"
)

// FrameBytes is the most that a message may have, either way.
const FrameBytes = 32 << 10

// Faults are what API Gateway may do.
type Faults struct {
	// NoDisconnects keeps the function from hearing that a reader has left.
	NoDisconnects bool
	// Post, if set, gives the status of a post and says if it arrives. Zero leaves it alone.
	Post func(message []byte) (status int, arrives bool)
}

// API is a running stage. It is safe for concurrent use.
type API struct {
	server *httptest.Server
	invoke func(event []byte) ([]byte, error)

	mu     sync.Mutex
	open   map[string]*websocket.Conn
	faults Faults
	posts  int
}

// Start serves until Close.
func Start(invoke func(event []byte) ([]byte, error)) *API {
	a := &API{invoke: invoke, open: map[string]*websocket.Conn{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /prod", a.hold)
	mux.HandleFunc("/prod/@connections/{id}", a.manage)
	a.server = httptest.NewServer(mux)
	return a
}

// URL is the stage's address.
func (a *API) URL() string { return "ws://" + a.server.Listener.Addr().String() + "/prod" }

// Close ends every socket.
func (a *API) Close() {
	a.server.Close()
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, conn := range a.open {
		_ = conn.CloseNow()
	}
}

// Set replaces the faults.
func (a *API) Set(faults Faults) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.faults = faults
}

// Counts gives how many sockets are open, and how many posts have been asked for.
func (a *API) Counts() (open, posts int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.open), a.posts
}

// tell invokes the function, and gives the status of its reply.
func (a *API) tell(connection, what string, event events.APIGatewayWebsocketProxyRequest) (reply events.APIGatewayProxyResponse) {
	event.RequestContext = events.APIGatewayWebsocketProxyRequestContext{
		ConnectionID: connection, EventType: what, DomainName: a.server.Listener.Addr().String(), Stage: "prod",
	}
	payload, _ := json.Marshal(event)
	if answer, err := a.invoke(payload); err != nil || json.Unmarshal(answer, &reply) != nil {
		reply.StatusCode = http.StatusBadGateway
	}
	return reply
}

func (a *API) hold(w http.ResponseWriter, r *http.Request) {
	connection := rand.Text()[:15] + "="
	event := events.APIGatewayWebsocketProxyRequest{MultiValueHeaders: r.Header, QueryStringParameters: map[string]string{}, MultiValueQueryStringParameters: r.URL.Query()}
	for name, values := range r.URL.Query() {
		event.QueryStringParameters[name] = values[len(values)-1]
	}
	if reply := a.tell(connection, "CONNECT", event); reply.StatusCode/100 != 2 {
		http.Error(w, reply.Body, reply.StatusCode)
		return
	}
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // It is closed already, as a rule.
	conn.SetReadLimit(FrameBytes)
	a.mu.Lock()
	a.open[connection] = conn
	a.mu.Unlock()
	for {
		sort, message, err := conn.Read(context.WithoutCancel(r.Context()))
		if err != nil || sort != websocket.MessageText {
			break
		}
		a.tell(connection, "MESSAGE", events.APIGatewayWebsocketProxyRequest{Body: string(message)})
	}
	a.mu.Lock()
	delete(a.open, connection)
	silent := a.faults.NoDisconnects
	a.mu.Unlock()
	if !silent {
		a.tell(connection, "DISCONNECT", events.APIGatewayWebsocketProxyRequest{})
	}
}

func (a *API) manage(w http.ResponseWriter, r *http.Request) {
	message, _ := io.ReadAll(r.Body)
	a.mu.Lock()
	conn, fault := a.open[r.PathValue("id")], a.faults.Post
	if r.Method == http.MethodPost {
		a.posts++
	}
	a.mu.Unlock()
	status, arrives := 0, true
	switch {
	case !strings.Contains(r.Header.Get("Authorization"), "/execute-api/aws4_request"):
		status, arrives = http.StatusForbidden, false
	case conn == nil:
		status, arrives = http.StatusGone, false
	case r.Method == http.MethodDelete:
		status, arrives = http.StatusNoContent, false
		go conn.Close(websocket.StatusNormalClosure, "")
	case len(message) > FrameBytes:
		status, arrives = http.StatusRequestEntityTooLarge, false
		go conn.Close(websocket.StatusMessageTooBig, "")
	case fault != nil:
		status, arrives = fault(message)
	}
	if (arrives || status == 0) && conn.Write(context.WithoutCancel(r.Context()), websocket.MessageText, message) != nil {
		status = http.StatusGone
	}
	w.WriteHeader(max(status, http.StatusOK))
}
