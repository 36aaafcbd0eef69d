package httprequest

import (
	"bytes"
	"cmp"
	"context"
	"net/http"

	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/job"
)

// send makes the call. It makes a second only if the token was refused, since nothing was done then.
func (to *target) send(ctx context.Context, client *http.Client, jobID string, in input) (*http.Response, error) {
	for range 2 {
		req, body, err := to.newRequest(ctx, jobID, in)
		if err != nil {
			return nil, err
		}
		token, err := to.authorize(req, body)
		if err != nil {
			return nil, err
		}
		resp, err := outbound.Do(client, req)
		if err != nil || token == nil || resp.StatusCode != http.StatusUnauthorized {
			return resp, err
		}
		resp.Body.Close()
		to.tokens.forget(token)
	}
	// Some vendors end a client's token when another of its processes gets one.
	return nil, job.Errorf("token_unavailable", "endpoint %s answered 401 to two tokens in a row", in.Endpoint)
}

func (to *target) newRequest(ctx context.Context, jobID string, in input) (*http.Request, []byte, error) {
	header, body, err := in.content(to.headers)
	if err != nil {
		return nil, nil, job.Permanent(job.Errorf("invalid_input", "%v", err))
	}
	req, err := http.NewRequestWithContext(ctx, in.method(), to.url, bytes.NewReader(body))
	if err != nil {
		return nil, nil, job.Permanent(job.Errorf("invalid_input", "the URL is not valid"))
	}
	header.Set("Idempotency-Key", cmp.Or(header.Get("Idempotency-Key"), jobID))
	req.Header, req.Host = header, cmp.Or(header.Get("Host"), req.Host)
	to.secrets.addOwn(req)
	return req, body, nil
}

// authorize adds the credentials that are made for each request, and gives the token if there is one.
func (to *target) authorize(req *http.Request, body []byte) (held *heldToken, err error) {
	if to.tokens != nil {
		if held, err = to.tokens.get(req.Context()); err != nil {
			return nil, err
		}
		held.SetAuthHeader(req)
		to.secrets.add(held.AccessToken)
	}
	if to.signer != nil {
		outbound.AsSent(req.URL)
		to.secrets.add(to.signer.Apply(req, body))
	}
	return held, nil
}
