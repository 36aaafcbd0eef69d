package web

import (
	"net/http"
	"slices"
	"time"
)

// A reader that takes less than pieceBytes in stalledReaderLasts is dropped, so that it cannot keep a slot.
const (
	stalledReaderLasts = 30 * time.Second
	pieceBytes         = 64 << 10
)

// replyWriter knows whether it is too late to send an error.
type replyWriter struct {
	http.ResponseWriter
	Begun bool
}

func (w *replyWriter) WriteHeader(status int) {
	w.Begun = true
	w.ResponseWriter.WriteHeader(status)
}

func (w *replyWriter) Write(p []byte) (written int, err error) {
	w.Begun = true
	for piece := range slices.Chunk(p, pieceBytes) {
		done := w.limitWait()
		n, err := w.ResponseWriter.Write(piece)
		done()
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (w *replyWriter) Flush() {
	w.Begun = true
	defer w.limitWait()()
	_ = http.NewResponseController(w.ResponseWriter).Flush() // The next write reports a client that has left.
}

// limitWait does nothing for a reply that is buffered whole.
func (w *replyWriter) limitWait() (done func()) {
	control := http.NewResponseController(w.ResponseWriter)
	_ = control.SetWriteDeadline(time.Now().Add(stalledReaderLasts))
	return func() { _ = control.SetWriteDeadline(time.Time{}) }
}

func (w *replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
