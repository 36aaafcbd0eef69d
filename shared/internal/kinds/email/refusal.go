package email

import (
	"errors"
	"net/textproto"
	"slices"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/job"
)

// Reply codes. SES throttles with 454.
const goOn, closing, aborted, notNow, needsLogin = 334, 421, 451, 454, 530

// firstCoolDown doubles, up to a minute, until a mail gets through.
const firstCoolDown = 2 * time.Second

var tooManyWords = []string{"too many", "too much", "too fast", "too quick", "rate limit", "ratelimit", "rate-limit", "rate exceeded", "limit exceeded", "throttl", "slow down"}

// refused describes a failure that left the message unsent. A 5xx reply is
// permanent, and gets the given code.
func refused(what, code string, err error) error {
	reply, answered := errors.AsType[*textproto.Error](err)
	switch {
	case err == nil:
		return nil
	case !answered:
		return job.Errorf("unreachable", "the exchange with the mail server broke off at %s: %v", what, err)
	case reply.Code == needsLogin:
		return job.Permanent(job.Errorf("mail_misconfigured", "the mail server wants a login or TLS first; check email.smtp: %d %.300s", reply.Code, reply.Msg))
	case reply.Code >= 500:
		return job.Permanent(job.Errorf(code, "the mail server refused %s: %d %.300s", what, reply.Code, reply.Msg))
	case asksForLess(reply):
		return throttled(job.Errorf("rate_limited", "the mail server put off %s: %d %.300s", what, reply.Code, reply.Msg))
	default:
		return job.Errorf("service_unavailable", "the mail server put off %s: %d %.300s", what, reply.Code, reply.Msg)
	}
}

// asksForLess leaves out what is about one message, which would hold up all the others until its deadline.
func asksForLess(reply *textproto.Error) bool {
	says := func(words string) bool { return strings.Contains(strings.ToLower(reply.Msg), words) }
	ofOneMessage := says("too many recipients") || says("too many hops") || says("4.5.3") || says("4.2.1") || says("4.2.2")
	return reply.Code == closing || (reply.Code == aborted || reply.Code == notNow) && slices.ContainsFunc(tooManyWords, says) && !ofOneMessage
}

// throttled cools the job's queue down.
func throttled(err error) error {
	return &provider.Failure{Trouble: provider.Throttled, Wait: firstCoolDown, LeastWait: firstCoolDown, Err: err}
}

// troubleOf gives nil for an error that throttled has not made.
func troubleOf(err error) *provider.Failure {
	trouble, _ := errors.AsType[*provider.Failure](err)
	return trouble
}
