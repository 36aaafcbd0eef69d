package batchapi

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/transport"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

// maxLineBytes holds the largest answer that a line is expected to have, several times over.
const maxLineBytes = 64 << 20

// File is an uploaded one.
type File struct {
	ID      string    `json:"id"`
	Created time.Time `json:"created,omitzero"`
	// Status is Azure's, which takes a file for a batch only once it has been through it.
	Status string `json:"status,omitempty"`
}

// Pending reports whether a batch must wait for it.
func (f File) Pending() bool { return f.Status == "pending" || f.Status == "running" }

func fileOf(item loose.Object) File {
	return File{ID: loose.AsString(item["id"]), Created: timeOf(item["created_at"]), Status: strings.ToLower(loose.AsString(item["status"]))}
}

// RequestLine gives a line of an input file, with its line end.
func RequestLine(customID, endpoint string, body json.RawMessage) ([]byte, error) {
	text, err := strictjson.Encode(struct {
		CustomID string          `json:"custom_id"`
		Method   string          `json:"method"`
		URL      string          `json:"url"`
		Body     json.RawMessage `json:"body"`
	}{customID, http.MethodPost, endpoint, body})
	return append(text, '\n'), err
}

// Upload stores an input file of so many bytes.
func (c Client) Upload(ctx context.Context, name string, content io.Reader, size int64) (File, error) {
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	_ = form.WriteField("purpose", "batch") // A buffer takes all.
	_, _ = form.CreateFormFile("file", name)
	head := frame.Len()
	_ = form.Close()
	item, err := c.object(ctx, transport.AccountRequest{
		Method: http.MethodPost, Path: "files", ContentType: form.FormDataContentType(), Bytes: int64(frame.Len()) + size,
		Body: io.MultiReader(bytes.NewReader(frame.Bytes()[:head]), content, bytes.NewReader(frame.Bytes()[head:])),
	}, "id")
	return fileOf(item), err
}

// File reads what the provider says of one now.
func (c Client) File(ctx context.Context, id string) (File, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	item, err := c.object(ctx, transport.AccountRequest{Method: http.MethodGet, Path: "files/" + url.PathEscape(id)}, "id")
	return fileOf(item), err
}

// FilesNamed gives the ids of the input files that were uploaded under a name.
func (c Client) FilesNamed(ctx context.Context, name string) (ids []string, _ error) {
	for item, err := range c.list(ctx, "files", url.Values{"purpose": {"batch"}}) {
		if err != nil {
			return nil, err
		}
		if item["filename"] == name {
			ids = append(ids, loose.AsString(item["id"]))
		}
	}
	return ids, nil
}

// Delete takes a file that is gone as deleted.
func (c Client) Delete(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	body, err := c.Ask(ctx, transport.AccountRequest{Method: http.MethodDelete, Path: "files/" + url.PathEscape(id)})
	if refused, ok := errors.AsType[*transport.Refused](err); ok && refused.Status == http.StatusNotFound {
		return nil
	} else if err != nil {
		return err
	}
	return body.Close()
}

// Reply is a line of an output file or an error file. One that could not be read is zero.
type Reply struct {
	CustomID  string
	RequestID string
	// Status is zero for a request that the provider never ran. Body is then its error.
	Status int
	Body   json.RawMessage
}

// Replies reads a file as it comes.
func (c Client) Replies(ctx context.Context, fileID string) iter.Seq2[Reply, error] {
	return func(yield func(Reply, error) bool) {
		body, err := c.Ask(ctx, transport.AccountRequest{Method: http.MethodGet, Path: "files/" + url.PathEscape(fileID) + "/content"})
		if err != nil {
			yield(Reply{}, err)
			return
		}
		defer body.Close()
		reader := bufio.NewReaderSize(body, 64<<10)
		for line := []byte(nil); err != io.EOF; { //nolint:errorlint // A wrapped EOF is a cut download.
			var piece []byte
			if piece, err = reader.ReadSlice('\n'); len(line) <= maxLineBytes {
				line = append(line, piece...)
			}
			switch {
			case errors.Is(err, bufio.ErrBufferFull):
				continue
			case err != nil && err != io.EOF: //nolint:errorlint // As above.
				yield(Reply{}, cut(err))
				return
			case len(bytes.TrimSpace(line)) > 0 && !yield(replyOf(line), nil):
				return
			}
			line = line[:0]
		}
	}
}

func replyOf(line []byte) Reply {
	var read struct {
		CustomID string `json:"custom_id"`
		Response struct {
			Status    json.Number `json:"status_code"`
			RequestID string      `json:"request_id"`
			Body      json.RawMessage
		}
		Error json.RawMessage
	}
	if json.Unmarshal(bytes.TrimPrefix(line, []byte("\uFEFF")), &read) != nil {
		return Reply{}
	}
	status, _ := strconv.Atoi(read.Response.Status.String())
	reply := Reply{CustomID: read.CustomID, RequestID: read.Response.RequestID, Status: status, Body: read.Response.Body}
	if len(reply.Body) == 0 || string(reply.Body) == "null" {
		reply.Body = read.Error
	}
	return reply
}
