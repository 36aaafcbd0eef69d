package embed

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

const (
	// maxOutputBytes holds the 2,048 vectors of 3,072 numbers that OpenAI sends at most. White space, which triples that, is not kept.
	maxOutputBytes = 96 << 20
	// maxValueBytes is for one vector, or any other member of the reply.
	maxValueBytes = 16 << 20
)

// reading takes a reply apart as it arrives, one vector at a time.
type reading struct {
	source  io.LimitedReader
	decoder *jsontext.Decoder
	// pieces are joined at the end: a buffer that grows would need twice the room.
	pieces [][]byte
	size   int
	// members are those other than the vectors.
	members  loose.Object
	encoding string
	vectors  int
	fault    error
}

func (r request) Read(reply protocol.Reply) (protocol.Answer, error) {
	read := &reading{source: io.LimitedReader{R: reply.Body, N: maxValueBytes}, members: loose.Object{}, encoding: loose.AsString(r.Value("encoding_format"))}
	read.decoder = jsontext.NewDecoder(&read.source, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err := read.object(); err != nil {
		if read.source.N == 0 {
			err = protocol.TooLarge(maxValueBytes)
		} else if _, malformed := errors.AsType[*jsontext.SyntacticError](err); malformed || errors.Is(err, io.EOF) {
			err = protocol.ErrNotJSON
		}
		return protocol.Answer{}, err
	}
	answer := protocol.Answer{Output: bytes.Join(read.pieces, nil), Counted: protocol.CountedUsage(read.members["usage"]), Begun: read.vectors > 0}
	if protocol.ErrorIn(read.members) != nil {
		body, _ := strictjson.Encode(read.members) // It came from JSON.
		return answer, &protocol.Refusal{Body: body}
	}
	if read.vectors < r.least || read.vectors > r.most {
		return answer, protocol.Lacking("answered with %d vectors where %d were asked for", read.vectors, r.most)
	}
	return answer, read.fault
}

func (r *reading) object() error {
	if token, err := r.decoder.ReadToken(); err != nil {
		return err
	} else if token.Kind() != '{' {
		return protocol.ErrNotJSON
	}
	r.keep([]byte("{"))
	for separator := ""; r.decoder.PeekKind() != '}'; separator = "," {
		token, err := r.decoder.ReadToken()
		if err != nil {
			return err
		}
		name := token.String()
		r.keep([]byte(separator), strictjson.String(name), []byte(":"))
		if name == "data" && r.decoder.PeekKind() == '[' {
			err = r.data()
		} else {
			err = r.member(name)
		}
		if err != nil {
			return err
		}
	}
	r.keep([]byte("}"))
	return nil
}

func (r *reading) member(name string) error {
	value, err := r.value()
	r.members[name] = loose.Decode(value)
	r.keep(value)
	return err
}

func (r *reading) data() error {
	if _, err := r.decoder.ReadToken(); err != nil {
		return err
	}
	r.keep([]byte("["))
	for separator := ""; r.decoder.PeekKind() != ']'; separator = "," {
		item, err := r.value()
		if err != nil {
			return err
		}
		item, sound := mend(item, r.vectors, r.encoding)
		if !sound && r.fault == nil {
			r.fault = protocol.Lacking("answered with no numbers for input %d", r.vectors)
		}
		r.vectors++
		r.keep([]byte(separator), item)
	}
	r.keep([]byte("]"))
	_, err := r.decoder.ReadToken()
	return err
}

func (r *reading) value() ([]byte, error) {
	if r.size > maxOutputBytes {
		return nil, protocol.TooLarge(maxOutputBytes)
	}
	r.source.N = maxValueBytes
	value, err := r.decoder.ReadValue()
	if err != nil {
		return nil, err
	}
	compact := value.Clone()
	err = compact.Compact()
	return bytes.ToValidUTF8(compact, []byte("\uFFFD")), err
}

func (r *reading) keep(pieces ...[]byte) {
	for _, piece := range pieces {
		r.pieces, r.size = append(r.pieces, piece), r.size+len(piece)
	}
}
