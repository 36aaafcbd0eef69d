package api

import (
	"bytes"
	"errors"
	"net/http"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

const maxBodyBytes = 4 << 20

// readBody gives the body as it was sent, and refuses one that is too large.
func (c *call) readBody() ([]byte, error) {
	if encoding := c.r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, refuseField(http.StatusUnsupportedMediaType, "Content-Encoding", "is not supported: send the body uncompressed")
	}
	var body bytes.Buffer
	var err error = &http.MaxBytesError{}
	if c.r.ContentLength <= maxBodyBytes {
		body.Grow(int(min(max(c.r.ContentLength, 0), 64<<10)) + bytes.MinRead)
		_, err = body.ReadFrom(http.MaxBytesReader(c.w.ResponseWriter, c.r.Body, maxBodyBytes))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the body is larger than %d MiB: send the data through POST /v1/uploads", maxBodyBytes>>20)
	}
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "the body was cut off")
	}
	return body.Bytes(), nil
}

// decode reads the body as JSON, whatever its Content-Type, since curl -d calls it a form.
func (c *call) decode(into any) error {
	body, err := c.readBody()
	if err != nil {
		return err
	}
	return decodeJSON(body, into)
}

// decodeOptional is decode where no body is as good as an empty object.
func (c *call) decodeOptional(into any) error {
	body, err := c.readBody()
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return err
	}
	return decodeJSON(body, into)
}

// decodeJSON fills into from a caller's JSON, strictly. Its error is a *problem.
func decodeJSON(text []byte, into any) error {
	switch fault, isJSON := strictjson.DecodeBody(text, into); {
	case fault == nil:
		return nil
	case fault.Field == "":
		return refuse(http.StatusBadRequest, "the body %.1000s", fault.Message)
	case isJSON:
		return refuseField(http.StatusUnprocessableEntity, fault.Field, fault.Message)
	default:
		return refuseField(http.StatusBadRequest, fault.Field, fault.Message)
	}
}
