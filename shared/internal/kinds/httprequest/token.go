package httprequest

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/singleflight"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	tokenTimeout = 15 * time.Second
	// unstatedLife is that of a token which comes without one.
	unstatedLife = 5 * time.Minute
	// A token is renewed when a tenth of its life is left, but no earlier than this before its end.
	longestMargin = time.Minute
	// failureLasts keeps a backlog from asking a server that refuses once for each job.
	failureLasts = time.Second
)

// tokenHolder gives all of a process's jobs one token for an endpoint. x/oauth2's own
// holder cannot be told that its token was refused, and keeps a cancelled job waiting.
type tokenHolder struct {
	endpoint string
	secret   config.Secret
	client   *http.Client
	secrets  *secret.Resolver
	held     atomic.Pointer[heldToken]
	fetching singleflight.Group
	// credentials remember which way of logging in the server takes. Only a fetch uses them.
	credentials clientcredentials.Config
}

// heldToken is a token, or else the failure to get one.
type heldToken struct {
	*oauth2.Token
	err   error
	until time.Time
}

func tokenHolders(endpoints map[string]config.Endpoint, client *http.Client, secrets *secret.Resolver) map[string]*tokenHolder {
	holders := map[string]*tokenHolder{}
	for name, endpoint := range endpoints {
		if settings := endpoint.Auth.OAuth2; settings != nil {
			form := url.Values{}
			for name, value := range settings.Params {
				form.Set(name, value)
			}
			holders[name] = &tokenHolder{
				endpoint: name, secret: settings.ClientSecret, client: client, secrets: secrets,
				credentials: clientcredentials.Config{TokenURL: settings.TokenURL, ClientID: settings.ClientID, Scopes: settings.Scopes, EndpointParams: form},
			}
		}
	}
	return holders
}

func (h *tokenHolder) get(ctx context.Context) (*heldToken, error) {
	fetched := h.fetching.DoChan("", func() (any, error) {
		held := h.held.Load()
		if held == nil || time.Now().After(held.until) {
			held = h.fetch()
			h.held.Store(held)
		}
		return held, held.err
	})
	select {
	case got := <-fetched:
		return got.Val.(*heldToken), got.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// forget drops a refused token, unless another job has replaced it already.
func (h *tokenHolder) forget(refused *heldToken) { h.held.CompareAndSwap(refused, nil) }

// fetch belongs to no one job.
func (h *tokenHolder) fetch() *heldToken {
	ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), oauth2.HTTPClient, h.client), tokenTimeout)
	defer cancel()
	failed := func(err error) *heldToken { return &heldToken{err: err, until: time.Now().Add(failureLasts)} }
	var err error
	if h.credentials.ClientSecret, err = h.secrets.Resolve(ctx, h.secret); err != nil {
		return failed(secretUnavailable(h.endpoint, err))
	}
	token, err := h.credentials.Token(ctx)
	if err != nil || !httpguts.ValidHeaderFieldValue(token.Type()+token.AccessToken) {
		return failed(h.explain(err))
	}
	// The wall clock goes on while a Lambda is frozen.
	ends := cmp.Or(token.Expiry, time.Now().Add(unstatedLife)).Round(0)
	return &heldToken{Token: token, until: ends.Add(-min(time.Until(ends)/10, longestMargin))}
}

// explain quotes no more of a refusal than its code, since the rest may repeat the secret.
func (h *tokenHolder) explain(err error) error {
	if _, unanswered := errors.AsType[*url.Error](err); unanswered {
		return job.Errorf("token_unavailable", "cannot reach the token server of endpoint %s: %s", h.endpoint, outbound.Cause(err))
	}
	refusal, refused := errors.AsType[*oauth2.RetrieveError](err)
	if !refused {
		return job.Errorf("token_unavailable", "the token server of endpoint %s gave no usable access_token", h.endpoint)
	}
	var hidden secrets
	hidden.add(h.credentials.ClientSecret)
	coded := func(code string) error {
		return job.Errorf(code, "the token server of endpoint %s answered %d %.100s", h.endpoint, refusal.Response.StatusCode, hidden.redact(refusal.ErrorCode))
	}
	if !outbound.Passing(refusal.Response.StatusCode) {
		return job.Permanent(coded("token_refused"))
	}
	wait, _ := outbound.RetryAfter(refusal.Response.Header)
	return job.RetryAfter(coded("token_unavailable"), wait)
}
