// Package email is the email.send kind: one message, through SES or SMTP.
package email

import (
	"context"
	"fmt"
	"time"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
	"github.com/sluiceq/sluice/shared/job"
)

type output struct {
	MessageID string `json:"message_id" doc:"SES's id for the message, or over SMTP its Message-ID header, which is the same in every attempt"`
}

// sender hands a message over at most once, and returns its id.
type sender interface {
	send(ctx context.Context, m message) (string, error)
}

// New returns the kind. Mail goes through SMTP if cfg names a host, else SES.
func New(cfg config.Email, secrets *secret.Resolver) job.Definition {
	var via sender = smtpSender{SMTP: cfg.SMTP, secrets: secrets, idle: &pool{}}
	if cfg.SMTP.Host == "" {
		via = sesSender{client: outbound.Trusted(0)}
	}
	return job.Kind[input, output]{
		Name:        "email.send",
		Timeout:     2 * time.Minute,
		MaxAttempts: 6,
		// Servers that greylist want some minutes before the next try.
		Backoff: job.Exponential(10*time.Second, 10*time.Minute),
		Validate: func(in input) error {
			_, err := in.check(cfg.Senders)
			return err
		},
		Sources: sources,
		IfLost:  func(input) job.IfLost { return job.FailIfLost },
		Run: func(ctx context.Context, run job.Run, in input) (output, error) {
			people, _ := in.check(cfg.Senders) // validated
			m, err := compose(ctx, run, in, people)
			if err != nil {
				return output{}, handler.CertainUnlessUnknown(err)
			}
			id, err := via.send(ctx, m)
			return output{MessageID: id}, handler.CertainUnlessUnknown(err)
		},
	}
}

func sources(in input) []job.Source {
	var list []job.Source
	for i, a := range in.Attachments {
		list = append(list, job.Source{Field: fmt.Sprintf("attachments[%d].source", i), URL: a.Source})
	}
	return list
}
