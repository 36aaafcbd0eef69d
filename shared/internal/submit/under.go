package submit

import (
	"errors"

	"github.com/sluiceq/sluice/shared/job"
)

// Under turns a complaint about a request into one about the field of a larger
// request that holds it. Other errors stay as they are.
func Under(field string, err error) error {
	moved := func(fault job.FieldError) job.FieldError {
		if fault.Field != "" && fault.Field[0] != '[' {
			fault.Field = "." + fault.Field
		}
		return job.FieldError{Field: field + fault.Field, Message: fault.Message}
	}
	if forbidden, ok := errors.AsType[*Forbidden](err); ok {
		return &Forbidden{moved(forbidden.FieldError)}
	}
	if fault, ok := errors.AsType[*job.FieldError](err); ok {
		return new(moved(*fault))
	}
	return err
}

// IsRequestsFault tells a complaint about a request from a failure of Sluice's own.
func IsRequestsFault(err error) bool {
	_, invalid := errors.AsType[*job.FieldError](err)
	_, forbidden := errors.AsType[*Forbidden](err)
	return invalid || forbidden
}
