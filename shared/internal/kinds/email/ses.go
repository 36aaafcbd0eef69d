package email

import (
	"context"
	"errors"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sesv2"
	"github.com/aws/aws-sdk-go-v2/service/sesv2/types"

	"github.com/sluiceq/sluice/shared/internal/kinds/awscall"
	"github.com/sluiceq/sluice/shared/internal/platform/awsconfig"
	"github.com/sluiceq/sluice/shared/job"
)

type sesSender struct{ client *http.Client }

func (s sesSender) send(ctx context.Context, m message) (string, error) {
	cfg, err := awsconfig.Load(ctx)
	if err != nil {
		return "", awscall.Unsent(err, "SES")
	}
	// SES takes no idempotency token, so a retry by the SDK could send twice.
	call := &awscall.Call{Client: s.client}
	reply, err := sesv2.NewFromConfig(call.Once(cfg)).SendEmail(ctx, &sesv2.SendEmailInput{
		Destination: &types.Destination{ToAddresses: bare(m.to), CcAddresses: bare(m.cc), BccAddresses: bare(m.bcc)},
		Content:     &types.EmailContent{Raw: &types.RawMessage{Data: m.raw(false)}},
	})
	if err != nil {
		err = call.Failure(err, "SES", "mail_rejected")
		if coded, ok := errors.AsType[*job.Error](err); ok && coded.Code == "rate_limited" {
			err = throttled(err)
		}
		return "", err
	}
	if aws.ToString(reply.MessageId) == "" {
		return "", job.OutcomeUnknown(job.Errorf("connection_lost", "the reply from SES has no message id"))
	}
	return *reply.MessageId, nil
}
