package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

// resultsPage is the most results that the API gives without counting the read as a stream.
const resultsPage = 1000

// LineResult is what has become of one of a batch's lines.
type LineResult struct {
	CustomID string            `json:"custom_id"`
	ID       string            `json:"id"`
	State    job.State         `json:"state"`
	Result   json.RawMessage   `json:"result,omitempty"`
	Error    *job.Error        `json:"error,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// Via is "batch" or "live" in an economy batch.
	Via string `json:"via,omitempty"`
	job.Cost
}

// BatchResults yields the results of the lines that are loaded, in input order, or ends with an
// error. When a reply is cut, they go on with no gap and no repeat.
func (c *Client) BatchResults(ctx context.Context, id string) iter.Seq2[LineResult, error] {
	return func(yield func(LineResult, error) bool) {
		reader := &resultReader{Client: c, id: id, yield: yield}
		for !reader.over {
			if err := c.retry(ctx, func() error { return reader.readPage(ctx) }); err != nil && !reader.over {
				yield(LineResult{}, err)
				return
			}
		}
	}
}

type resultReader struct {
	*Client
	id     string
	offset int
	yield  func(LineResult, error) bool
	over   bool
}

// readPage gives no error for a reply that is cut after it has brought a result.
func (r *resultReader) readPage(ctx context.Context) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	silence := time.AfterFunc(longestSilence, hangUp)
	defer silence.Stop()
	response, err := r.open(ctx, http.MethodGet, fmt.Sprintf("%s/results?offset=%d&limit=%d", batchPath(r.id), r.offset, resultsPage), nil, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	promised, err := strconv.Atoi(response.Header.Get("Sluice-Lines"))
	if err != nil {
		return fmt.Errorf("%s does not say how many results it sends, as a Sluice does", r.URL)
	}
	lines := json.NewDecoder(response.Body)
	for read := 0; read < promised && !r.over; read++ {
		var result LineResult
		silence.Reset(longestSilence)
		err := lines.Decode(&result)
		if silence.Stop(); err == nil && result.ID == "" {
			err = errors.New("the server could not send them all")
		}
		if err != nil && read > 0 {
			return nil
		} else if err != nil {
			return unreachable{fmt.Errorf("the batch's results: %w", err)}
		}
		r.offset, r.over = r.offset+1, !r.yield(result, nil)
	}
	r.over = r.over || promised < resultsPage
	return nil
}
