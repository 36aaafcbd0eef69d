package gateway

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"strings"
	"unicode/utf8"
)

const (
	// maxBody, in base64 and with headers, fits Lambda's 6 MiB reply.
	maxBody = 4_700_000
	// maxText fits it too, even if JSON spells every byte with six.
	maxText = 1_000_000
)

// reply is a buffered reply in either payload format.
type reply struct {
	Status       int               `json:"statusCode"`
	MultiHeaders http.Header       `json:"multiValueHeaders,omitempty"`
	Headers      map[string]string `json:"headers,omitempty"`
	Cookies      []string          `json:"cookies,omitempty"`
	Body         string            `json:"body"`
	IsBase64     bool              `json:"isBase64Encoded"`
}

func buffer(h http.Handler, r *http.Request, v2 bool) reply {
	w := &bufferWriter{}
	if !serve(h, w, r) {
		w = &bufferWriter{}
		fail(w, panicDetail)
	} else if w.body.Len() > maxBody {
		w = &bufferWriter{}
		fail(w, "The reply is larger than Lambda can return. Ask for less at a time.")
	}
	w.WriteHeader(http.StatusOK)

	out := reply{Status: w.status}
	switch body := w.body.Bytes(); {
	case r.Method == http.MethodHead:
	case len(body) <= maxText && utf8.Valid(body):
		out.Body = string(body)
	default:
		out.Body, out.IsBase64 = base64.StdEncoding.EncodeToString(body), true
	}
	if !v2 {
		out.MultiHeaders = w.sent
		return out
	}
	out.Cookies = w.sent.Values("Set-Cookie")
	w.sent.Del("Set-Cookie")
	out.Headers = map[string]string{}
	for name, values := range w.sent {
		out.Headers[name] = strings.Join(values, ", ")
	}
	return out
}

// head is the part of an http.ResponseWriter that comes before the body.
type head struct {
	header http.Header
	status int
	sent   http.Header // the header as it stood at WriteHeader
}

func (h *head) Header() http.Header {
	if h.header == nil {
		h.header = http.Header{}
	}
	return h.header
}

func (h *head) WriteHeader(status int) {
	if h.status == 0 && status >= http.StatusOK {
		h.status, h.sent = status, h.Header().Clone()
	}
}

// beginBody does what net/http does before a write.
func (h *head) beginBody(p []byte) {
	if h.status == 0 && h.Header().Get("Content-Type") == "" {
		h.Header().Set("Content-Type", http.DetectContentType(p))
	}
	h.WriteHeader(http.StatusOK)
}

type bufferWriter struct {
	head
	body bytes.Buffer
}

func (w *bufferWriter) Write(p []byte) (int, error) {
	w.beginBody(p)
	return w.body.Write(p)
}

// Flush lets a streaming handler run behind a buffered route, as under sam
// local: its client gets everything at the end.
func (w *bufferWriter) Flush() { w.WriteHeader(http.StatusOK) }
