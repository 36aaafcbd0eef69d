// Package awscall makes an AWS call that has a side effect, and tells from its
// failure whether that effect may have happened.
package awscall

import (
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/job"
)

// Call is the HTTP client of one SDK call. The SDK's errors do not say whether
// a request left; this does.
type Call struct {
	Client *http.Client

	err    error
	status int
	header http.Header
}

// Once returns cfg set to send through c, without the SDK's own retries.
func (c *Call) Once(cfg aws.Config) aws.Config {
	cfg.HTTPClient = c
	cfg.Retryer = func() aws.Retryer { return aws.NopRetryer{} }
	cfg.RetryMaxAttempts = 1
	return cfg
}

// Do implements aws.HTTPClient.
func (c *Call) Do(req *http.Request) (*http.Response, error) {
	resp, err := outbound.Do(c.Client, req)
	if c.err = err; err == nil {
		c.status, c.header = resp.StatusCode, resp.Header
	}
	return resp, err
}

// Failure turns the SDK's error into a handler's. A request that the service
// refuses for good gets the code rejected.
func (c *Call) Failure(err error, service, rejected string) error {
	switch {
	case c.err != nil:
		return c.err
	case c.status == 0:
		return Unsent(err, service)
	case c.status/100 == 2:
		return job.OutcomeUnknown(job.Errorf("connection_lost", "the reply from %s was cut off", service))
	}
	name, message := http.StatusText(c.status), ""
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		name, message = refusal.ErrorCode(), refusal.ErrorMessage()
	}
	coded := func(code string) error {
		return job.Errorf(code, "%s answered %d %s: %.300s", service, c.status, name, message)
	}
	switch {
	case c.status == http.StatusTooManyRequests || name == "ThrottlingException":
		// Nothing ran, so no attempt is spent. The job's deadline ends the waiting.
		wait, _ := outbound.RetryAfter(c.header)
		return &handler.Verdict{Err: coded("rate_limited"), Free: true, Wait: max(wait, throttleWait(1))}
	case c.status == http.StatusInternalServerError || c.status == http.StatusGatewayTimeout:
		return job.OutcomeUnknown(coded("service_unavailable"))
	case outbound.Passing(c.status) || c.status == http.StatusConflict || name == "LimitExceededException":
		return coded("service_unavailable")
	default:
		return job.Permanent(coded(rejected))
	}
}

// throttleWait has jitter, so that throttled jobs do not return together.
var throttleWait = job.Exponential(2*time.Second, time.Minute)

// Unsent reports a call that failed before it left, for want of a region or
// credentials. The details are the operator's, so they go to the log.
func Unsent(err error, service string) error {
	slog.Warn("an AWS call could not be made", "service", service, "error", err)
	return job.Errorf("aws_unavailable", "%s was not called: check the worker's AWS region and credentials, and its log", service)
}
