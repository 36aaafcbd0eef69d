package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/aws/aws-lambda-go/events"
)

// flushAt bounds what is held for a handler that never flushes.
const flushAt = 32 << 10

// stream returns once the reply's head is known. The runtime reads the body
// after that, while h still runs.
func stream(ctx context.Context, h http.Handler, r *http.Request) *events.APIGatewayProxyStreamingResponse {
	ctx, cancel := context.WithTimeout(ctx, timeLeft(ctx))
	pr, pw := io.Pipe()
	w := &streamWriter{pipe: pw, started: make(chan struct{})}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer cancel()
		w.end(serve(h, w, r.WithContext(ctx)))
	}()
	<-w.started
	return &events.APIGatewayProxyStreamingResponse{
		StatusCode:        w.status,
		MultiValueHeaders: w.sent,
		Body:              &streamBody{pr, cancel, done},
	}
}

type streamWriter struct {
	head
	pending bytes.Buffer
	pipe    *io.PipeWriter
	started chan struct{} // closed when the head is final
	flushed bool
	// deadline, if set, ends a write that the runtime does not take.
	deadline time.Time
}

// SetWriteDeadline is what http.ResponseController calls.
func (w *streamWriter) SetWriteDeadline(deadline time.Time) error {
	w.deadline = deadline
	return nil
}

func (w *streamWriter) Write(p []byte) (int, error) {
	w.beginBody(p)
	w.pending.Write(p)
	if w.pending.Len() >= flushAt {
		if err := w.FlushError(); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (w *streamWriter) Flush() { _ = w.FlushError() }

// FlushError is what http.ResponseController calls.
func (w *streamWriter) FlushError() error {
	if !w.flushed {
		w.WriteHeader(http.StatusOK)
		w.flushed = true
		close(w.started)
	}
	if !w.deadline.IsZero() {
		defer time.AfterFunc(time.Until(w.deadline), func() { w.pipe.CloseWithError(os.ErrDeadlineExceeded) }).Stop()
	}
	_, err := w.pending.WriteTo(w.pipe)
	return err
}

func (w *streamWriter) end(returned bool) {
	if !returned && w.flushed {
		// The client must not take half a body for the whole.
		w.pipe.CloseWithError(errors.New("the reply was cut short"))
		return
	}
	if !returned {
		w.head = head{}
		w.pending.Reset()
		fail(w, panicDetail)
	}
	if !w.flushed {
		// Without a length, clients have been seen to wait on an empty stream.
		w.WriteHeader(http.StatusOK)
		w.sent.Set("Content-Length", strconv.Itoa(w.pending.Len()))
	}
	w.Flush()
	w.pipe.Close()
}

type streamBody struct {
	*io.PipeReader
	cancel context.CancelFunc
	done   <-chan struct{}
}

// Close waits for the handler, since Lambda freezes the process next.
func (b *streamBody) Close() error {
	b.cancel()
	err := b.PipeReader.Close()
	<-b.done
	return err
}
