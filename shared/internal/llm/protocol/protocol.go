// Package protocol is what the transport needs to know of one of a provider's
// endpoints. A protocol reads and writes JSON, and knows nothing of HTTP or the queue.
package protocol

import (
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"reflect"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
)

// Protocol is one endpoint, and the job kind that calls it.
type Protocol struct {
	Kind string
	// Path is the endpoint's, below a provider's base URL.
	Path string
	// Optional says that a sound provider, with a good key, may not serve it.
	Optional bool
	// InBatch says that OpenAI's Batch API has it.
	InBatch bool
	// Parse checks only what makes the input a request. Providers differ in the rest, so they judge it.
	Parse func(input json.RawMessage) (Request, error)
	// Input and Result describe its JSON in /openapi.json. They are made with Passed.
	Input, Result reflect.Type
}

// Result is a job's.
type Result[Output any] struct {
	Model      string  `json:"model" doc:"The name that was sent. output may give a more exact one"`
	Provider   string  `json:"provider" doc:"The one that answered"`
	Output     Output  `json:"output" doc:"The provider's reply"`
	LatencySec float64 `json:"latency_sec" doc:"Of the successful call, without the time in the queue. With via batch, the whole wait for the provider"`
	Via        string  `json:"via,omitempty" enum:"batch,live" doc:"How a line of an economy batch was answered"`
}

// How a line of an economy batch is answered.
const ViaBatch, ViaLive = "batch", "live"

// Passed marks an object whose other fields go between caller and provider as they are.
type Passed struct{}

// AndMore says so to the schema.
func (Passed) AndMore() {}

// Usage is what a reply usually says of its tokens.
type Usage struct {
	Passed
	PromptTokens     int `json:"prompt_tokens,omitempty"`
	CompletionTokens int `json:"completion_tokens,omitempty"`
	TotalTokens      int `json:"total_tokens,omitempty"`
}

// Request is a job's input.
type Request interface {
	Model() string
	Streams() bool
	// NamesStoredState says that it leans on something which one provider has kept, so no other could answer it.
	NamesStoredState() bool
	Estimate() Estimate
	// Body is the request as it goes to a provider that knows the model by this name.
	Body(model string, to config.Provider) ([]byte, error)
	// Read takes a 2xx reply. Its error is a *Refusal, a *Fault, or that of the reading.
	// The answer says what was consumed even then.
	Read(reply Reply) (Answer, error)
}

// Estimate is what a request is expected to take.
type Estimate struct {
	PromptTokens, AnswerTokens int
	// OpenAnswers is as in provider.Plan. With none, AnswerTokens is the most that the request allows.
	OpenAnswers int
	// ReplyBytes is zero unless the reply's size follows from the request.
	ReplyBytes int
	// Texts is how many it has to embed.
	Texts int
}

// Reply has either Body or Events. Only a request that streams gets Events, and it may get either.
type Reply struct {
	Body   io.Reader
	Events iter.Seq2[Event, error]
	// Chunk passes a piece of a stream on, as in provider.Run.
	Chunk func(text string, chunk json.RawMessage)
	// BrokeOff gives a fault for a finish reason with which this provider gives up, and otherwise nil.
	BrokeOff func(finishReason string) error
}

// Event is one server-sent event. Its data is good until the next one is read.
type Event struct {
	Name string
	Data []byte
}

// Answer is as much of an answer as came.
type Answer struct {
	Output json.RawMessage
	// Counted is the provider's own count, or zero.
	Counted provider.Usage
	// Begun says that the model had started to answer, and Tokens estimates how far it got.
	Begun  bool
	Tokens int
}

// Refusal is an error that a provider sent within a 2xx reply.
type Refusal struct{ Body []byte }

func (*Refusal) Error() string { return "reported an error" }

// Fault is a reply that is no answer. Its text reads on from the provider's name.
type Fault struct {
	Code, Text string
	// Alone says that a request can bring it about, so that it is not held against the provider.
	Alone bool
}

func (f *Fault) Error() string { return f.Text }

// Cut is for an answer that ended early.
func Cut(text string) error { return &Fault{Code: "reply_cut", Text: text} }

// Garbled is for a reply that no server of this protocol would send.
func Garbled(text string) error { return &Fault{Code: "bad_reply", Text: text} }

// Lacking is for a well-formed reply without what was asked for. Some providers answer so to an input that they block.
func Lacking(format string, args ...any) error {
	return &Fault{Code: "bad_reply", Text: fmt.Sprintf(format, args...), Alone: true}
}

// ErrNotJSON is for a whole reply that is not a JSON object.
var ErrNotJSON = Garbled("answered with something other than a JSON object: check its URL")

// TooLarge is a reply that is over a limit of so many bytes.
type TooLarge int

func (limit TooLarge) Error() string {
	return fmt.Sprintf("sent a reply of over %d MiB: ask for less in one job", limit>>20)
}
