// Package batchapi speaks OpenAI's Batch and Files APIs, and Azure's form of them.
package batchapi

import (
	"bytes"
	"context"
	"io"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/llm/transport"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// callTimeout is for all but a file's content.
	callTimeout = time.Minute
	// Crowded is the code of a batch that would pass the cap on a model's enqueued tokens.
	Crowded = "token_limit_exceeded"
)

// Client calls one provider.
type Client struct{ *transport.Server }

// Batch is a provider's.
type Batch struct {
	ID     string `json:"id"`
	Status string `json:"status"`
	// The files are empty until they exist.
	OutputFile string `json:"output_file,omitempty"`
	ErrorFile  string `json:"error_file,omitempty"`
	// Answered is how many requests it has completed, if it says.
	Answered int `json:"answered,omitempty"`
	// Code and Message are those of the first error for which it has failed.
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
}

// Final reports whether the provider has done, and billed, all that it will.
func (b Batch) Final() bool {
	return slices.Contains([]string{"completed", "failed", "expired", "cancelled"}, b.Status)
}

// Accepted reports whether it has passed the provider's checks.
func (b Batch) Accepted() bool { return b.Status != "validating" && b.Status != "failed" }

// Endpoint names a protocol in a batch and in each of its lines.
func (c Client) Endpoint(spoken protocol.Protocol) string {
	if c.IsAzure() && spoken.Path == "chat/completions" {
		return "/" + spoken.Path
	}
	return "/v1/" + spoken.Path
}

// Create must not be repeated after an error that is no refusal: the provider would make, and bill, a second batch.
func (c Client) Create(ctx context.Context, file File, spoken protocol.Protocol) (Batch, error) {
	body, _ := strictjson.Encode(map[string]string{"input_file_id": file.ID, "endpoint": c.Endpoint(spoken), "completion_window": "24h"})
	return c.batch(ctx, transport.AccountRequest{
		Method: http.MethodPost, Path: "batches", Body: bytes.NewReader(body), Bytes: int64(len(body)), ContentType: "application/json",
	})
}

// Get reads a batch as it is now.
func (c Client) Get(ctx context.Context, id string) (Batch, error) {
	return c.batch(ctx, transport.AccountRequest{Method: http.MethodGet, Path: "batches/" + url.PathEscape(id)})
}

// Cancel begins to end a batch. What it has answered by then is billed, and comes in its files.
func (c Client) Cancel(ctx context.Context, id string) (Batch, error) {
	return c.batch(ctx, transport.AccountRequest{Method: http.MethodPost, Path: "batches/" + url.PathEscape(id) + "/cancel"})
}

// Find gives the batch that was made of a file, or a zero one. The list has no filter.
func (c Client) Find(ctx context.Context, file File) (Batch, error) {
	var previous time.Time
	for item, err := range c.list(ctx, "batches", url.Values{"limit": {"100"}}) {
		if err != nil || item["input_file_id"] == file.ID {
			return c.batchOf(ctx, item), err
		}
		// No provider promises the order, so the list must be seen to go back in time.
		created := timeOf(item["created_at"])
		if !created.IsZero() && created.Before(previous) && created.Before(file.Created.Add(-time.Hour)) {
			break
		}
		previous = created
	}
	return Batch{}, nil
}

func (c Client) batch(ctx context.Context, asked transport.AccountRequest) (Batch, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	item, err := c.object(ctx, asked, "id")
	return c.batchOf(ctx, item), err
}

func (c Client) batchOf(ctx context.Context, item loose.Object) Batch {
	batch := Batch{
		ID: loose.AsString(item["id"]), Status: strings.ToLower(loose.AsString(item["status"])),
		OutputFile: loose.AsString(item["output_file_id"]), ErrorFile: loose.AsString(item["error_file_id"]),
		Answered: loose.AsCount(loose.At(item, "request_counts", "completed")),
	}
	if faults := loose.AsArray(loose.At(item, "errors", "data")); len(faults) > 0 {
		batch.Code, batch.Message = c.Quote(ctx, loose.AsString(loose.At(faults[0], "code"))), c.Quote(ctx, loose.AsString(loose.At(faults[0], "message")))
	}
	return batch
}

// object reads a reply that must have a field.
func (c Client) object(ctx context.Context, asked transport.AccountRequest, field string) (loose.Object, error) {
	body, err := c.Ask(ctx, asked)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, protocol.MaxReplyBytes))
	if err != nil {
		return nil, cut(err)
	}
	item := loose.AsObject(loose.Decode(protocol.ValidUTF8(text)))
	if item[field] == nil {
		return nil, job.OutcomeUnknown(job.Errorf("bad_reply", "the provider's reply to %s /%s has no %s", asked.Method, asked.Path, field))
	}
	return item, nil
}

func cut(err error) error {
	return job.OutcomeUnknown(job.Errorf("reply_cut", "the provider broke off its reply: %s", outbound.Cause(err)))
}

// list goes through all pages.
func (c Client) list(ctx context.Context, path string, query url.Values) iter.Seq2[loose.Object, error] {
	return func(yield func(loose.Object, error) bool) {
		for {
			page, err := c.object(ctx, transport.AccountRequest{Method: http.MethodGet, Path: path, Query: query}, "data")
			if err != nil {
				yield(nil, err)
				return
			}
			last := query.Get("after")
			for _, item := range loose.AsArray(page["data"]) {
				if query.Set("after", loose.AsString(loose.At(item, "id"))); !yield(loose.AsObject(item), nil) {
					return
				}
			}
			if page["has_more"] != true || query.Get("after") == last {
				return
			}
		}
	}
}

// timeOf reads Unix seconds, or the text that some of Azure's replies have.
func timeOf(value any) time.Time {
	if seconds, err := time.ParseDuration(loose.AsText(value) + "s"); err == nil {
		return time.Unix(0, 0).Add(seconds)
	}
	at, _ := time.Parse(time.RFC3339, loose.AsString(value))
	return at
}
