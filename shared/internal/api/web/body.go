package web

import (
	"bytes"
	"errors"
	"net/http"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

// MaxBodyBytes is the largest body of a request.
const MaxBodyBytes = 4 << 20

// ReadBody gives the body as it was sent, and refuses one that is too large.
func (c *Call) ReadBody() ([]byte, error) {
	if encoding := c.R.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, RefuseField(http.StatusUnsupportedMediaType, "Content-Encoding", "is not supported: send the body uncompressed")
	}
	var body bytes.Buffer
	var err error = &http.MaxBytesError{}
	if c.R.ContentLength <= MaxBodyBytes {
		body.Grow(int(min(max(c.R.ContentLength, 0), 64<<10)) + bytes.MinRead)
		_, err = body.ReadFrom(http.MaxBytesReader(c.W.ResponseWriter, c.R.Body, MaxBodyBytes))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, Refuse(http.StatusRequestEntityTooLarge, "the body is larger than %d MiB: send the data through POST /v1/uploads", MaxBodyBytes>>20)
	}
	if err != nil {
		return nil, Refuse(http.StatusBadRequest, "the body was cut off")
	}
	return body.Bytes(), nil
}

// Decode reads the body as JSON, whatever its Content-Type, since curl -d calls it a form.
func (c *Call) Decode(into any) error {
	body, err := c.ReadBody()
	if err != nil {
		return err
	}
	return DecodeJSON(body, into)
}

// DecodeOptional is Decode where no body is as good as an empty object.
func (c *Call) DecodeOptional(into any) error {
	body, err := c.ReadBody()
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return err
	}
	return DecodeJSON(body, into)
}

// DecodeJSON fills into from a caller's JSON, strictly. Its error is a *Problem.
func DecodeJSON(text []byte, into any) error {
	switch fault, isJSON := strictjson.DecodeBody(text, into); {
	case fault == nil:
		return nil
	case fault.Field == "":
		return Refuse(http.StatusBadRequest, "the body %.1000s", fault.Message)
	case isJSON:
		return RefuseField(http.StatusUnprocessableEntity, fault.Field, fault.Message)
	default:
		return RefuseField(http.StatusBadRequest, fault.Field, fault.Message)
	}
}
