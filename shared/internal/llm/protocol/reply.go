package protocol

import (
	"bytes"
	"errors"
	"io"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
)

// Limits of an answer in text.
const (
	MaxReplyBytes = 16 << 20
	// MaxStreamBytes is far above that because each token comes in an envelope of some 300 bytes.
	MaxStreamBytes = 128 << 20
)

// ErrDiverged means that a result does not go on from what was streamed of it.
var ErrDiverged = errors.New("the answer does not continue what was streamed")

// ReadObject reads a whole reply, as text and as a value.
func ReadObject(body io.Reader) ([]byte, loose.Object, error) {
	text, err := io.ReadAll(io.LimitReader(body, MaxReplyBytes+1))
	if err != nil {
		return nil, nil, err
	}
	if len(text) > MaxReplyBytes {
		return nil, nil, TooLarge(MaxReplyBytes)
	}
	text = ValidUTF8(text)
	reply := loose.AsObject(loose.Decode(text))
	if reply == nil {
		return nil, nil, ErrNotJSON
	}
	return text, reply, nil
}

// ValidUTF8 is for local servers, which can cut an answer within a character.
func ValidUTF8(text []byte) []byte { return bytes.ToValidUTF8(text, []byte("\uFFFD")) }
