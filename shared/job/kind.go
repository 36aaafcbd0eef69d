package job

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"reflect"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

// Kind is one sort of work: a typed input, a handler and its defaults.
// In is decoded from JSON, and a field that it lacks is refused.
type Kind[In, Out any] struct {
	// Name is lower-case words joined by dots. The first word names its queue.
	Name string
	// Timeout limits one attempt, to 24 hours at most. Zero means one minute. Lambda workers take up to 14 minutes.
	Timeout time.Duration
	// MaxAttempts includes the first try. Zero means 3.
	MaxAttempts int
	// Backoff spaces the attempts. Nil means Exponential(time.Second, time.Minute).
	Backoff Backoff
	// CPUBound sends the kind to the larger worker, which runs few jobs at a
	// time. Leave it false for work that mostly waits.
	CPUBound bool
	// Validate refuses bad input at submit, best with Invalid. It may be nil.
	Validate func(in In) error
	// Sources lists what Run will Open, so that each is checked at submit and
	// no uploaded file expires before the job is through with it. It may be nil.
	Sources func(in In) []Source
	// IfLost is the default of a job's if_lost. Give FailIfLost for work that
	// must not happen twice. Nil means RetryIfLost.
	IfLost func(in In) IfLost
	// Run does the work, and should return soon after ctx ends.
	Run func(ctx context.Context, run Run, in In) (Out, error)
}

// Source is a file that a job's input names.
type Source struct {
	// Field is its path in the input, for error messages.
	Field string
	// URL is http(s)://…, data:…, sluice://files/ID, sluice://jobs/ID or sluice://stores/STORE/KEY.
	URL string
}

// Run is a handler's view of its attempt. Sluice implements it and may add
// methods, so a test double should embed it.
type Run interface {
	// ID is the same in every attempt: pass it on as an idempotency key.
	ID() string
	Tenant() string
	// Attempt counts from 1.
	Attempt() int
	// Progress reports the share done, from 0 to 1. It does not block.
	Progress(share float64)
	// Delta sends text to the readers of the job's events. It does not block.
	Delta(text string)
	// Open reads a source. Its errors, and the reader's, are fit to return from
	// the handler: permanent for a missing source or one of over maxBytes.
	Open(ctx context.Context, source string, maxBytes int64) (io.ReadCloser, error)
	// Save stores the job's one file, replacing an earlier one. Embed the File
	// in the output, and its URL is signed afresh whenever the job is read.
	Save(ctx context.Context, contentType string, content io.ReadSeeker) (File, error)
	// Steps is what Step, Sleep, WaitFor, Call and CallMany work on.
	Steps() *handler.Steps
}

// File is the file that a job made.
type File struct {
	URL         string `json:"url"`
	ContentType string `json:"content_type"`
	Bytes       int64  `json:"bytes"`
}

// Definition is any Kind, whatever its input and output types.
type Definition interface {
	Untyped() Kind[json.RawMessage, json.RawMessage]
}

// InputType is In, from which GET /v1/kinds makes the kind's input_schema.
func (k Kind[In, Out]) InputType() reflect.Type { return reflect.TypeFor[In]() }

// ResultType is Out.
func (k Kind[In, Out]) ResultType() reflect.Type { return reflect.TypeFor[Out]() }

// Untyped returns the kind as the queue uses it: JSON in and out, with every
// default filled in. Only Run can be nil, if it was.
func (k Kind[In, Out]) Untyped() Kind[json.RawMessage, json.RawMessage] {
	untyped := Kind[json.RawMessage, json.RawMessage]{
		Name:        k.Name,
		Timeout:     cmp.Or(k.Timeout, time.Minute),
		MaxAttempts: cmp.Or(k.MaxAttempts, 3),
		Backoff:     k.Backoff,
		CPUBound:    k.CPUBound,
		Validate: func(input json.RawMessage) error {
			_, err := k.accept(input)
			return err
		},
		Sources: k.sourcesOf,
		IfLost:  k.ifLostOf,
	}
	if k.Run != nil {
		untyped.Run = k.runOn
	}
	if k.Backoff == nil {
		untyped.Backoff = Exponential(time.Second, time.Minute)
	}
	return untyped
}

func (k Kind[In, Out]) accept(input json.RawMessage) (In, error) {
	var in In
	if fault := strictjson.Decode(input, &in); fault != nil {
		return in, &handler.Misshapen{Err: &FieldError{Field: fault.Field, Message: fault.Message}, UnknownField: fault.IsUnknownField()}
	}
	if k.Validate == nil {
		return in, nil
	}
	return in, k.Validate(in)
}

func (k Kind[In, Out]) sourcesOf(input json.RawMessage) []Source {
	if k.Sources == nil {
		return nil
	}
	return k.Sources(knownPart[In](input))
}

func (k Kind[In, Out]) ifLostOf(input json.RawMessage) IfLost {
	if k.IfLost == nil {
		return RetryIfLost
	}
	return k.IfLost(knownPart[In](input))
}

// knownPart decodes what it can: a parent's result may be yet to take some field's place.
func knownPart[In any](input json.RawMessage) (in In) {
	_ = json.Unmarshal(input, &in)
	return in
}

// runOn validates again: a parent's result may have been put into the input,
// and the kind may have changed since the submit.
func (k Kind[In, Out]) runOn(ctx context.Context, run Run, input json.RawMessage) (json.RawMessage, error) {
	in, err := k.accept(input)
	if err != nil {
		return nil, Permanent(Errorf("invalid_input", "%v", err))
	}
	out, err := k.Run(ctx, run, in)
	if err != nil {
		return nil, err
	}
	result, err := strictjson.Encode(out)
	if err != nil {
		return nil, Permanent(Errorf("invalid_result", "the result is not JSON: %v", err))
	}
	return result, nil
}
