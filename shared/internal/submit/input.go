package submit

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/platform/source"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit/refs"
	"github.com/sluiceq/sluice/shared/job"
)

// standIn takes a reference's place while the input is validated at submit.
const standIn = protocol.StandIn

// setInput validates the input, and gives it as it was validated: with stand-ins for references.
func (s *Service) setInput(j *queue.NewJob, caller Caller, kind Kind, input json.RawMessage) (checked json.RawMessage, err error) {
	if len(input) == 0 {
		return nil, job.Invalid("input", "is required")
	}
	if len(input) > MaxInputBytes {
		return nil, job.Invalid("input", "is larger than %d MiB: upload the data as a file", MaxInputBytes>>20)
	}
	compact, fault := strictjson.Compact(input)
	if fault != nil {
		return nil, job.Invalid("input", "%s", fault.Message)
	}
	j.Input = compact

	checked, j.Refers, err = withStandIns(compact, j.After, j.Spec, strictjson.String(standIn))
	if err != nil {
		return nil, underInput(err)
	}
	if j.Refers {
		j.Spec.BaseURL = caller.BaseURL
	}
	if err := caller.mayCall(kind.Name, checked); err != nil {
		return nil, err
	}
	if kind.Plan == nil { // Planning validates too.
		if err = kind.Validate(checked); j.Refers && err != nil {
			err = beyondReferences(j, kind, err)
		}
	}
	if err != nil {
		return nil, underInput(err)
	}
	return checked, Under("input", s.setFiles(j, caller, kind.Sources(checked)))
}

// beyondReferences gives nil for a fault that a stand-in may have caused: the worker validates again, with the
// real values. That fault can hide one of the input's shape, which shows with null, since null fits any field.
func beyondReferences(j *queue.NewJob, kind Kind, err error) error {
	excused := func(err error) bool {
		shape, misshapen := errors.AsType[*handler.Misshapen](err)
		fault, named := errors.AsType[*job.FieldError](err)
		// A schema can blame the whole input for what one part of it is.
		return named && (!misshapen || !shape.UnknownField) && (refs.Touches(j.Input, fault.Field) || kind.Remote && fault.Field == "")
	}
	if !excused(err) {
		return err
	}
	withNulls, _, _ := withStandIns(j.Input, j.After, j.Spec, json.RawMessage("null")) // It has been resolved once.
	if shape, misshapen := errors.AsType[*handler.Misshapen](kind.Validate(withNulls)); misshapen && !excused(shape) {
		return shape
	}
	return nil
}

// withStandIns replaces each of an input's references with value, and says whether it had any.
func withStandIns(input json.RawMessage, after []string, spec queue.Spec, value json.RawMessage) (replaced json.RawMessage, refers bool, err error) {
	if len(after) == 0 {
		return input, false, nil
	}
	replaced, err = refs.Resolve(input, func(ref refs.Reference) (json.RawMessage, error) {
		if id, found := ParentID(after, spec, ref.Parent); !found {
			return nil, job.Invalid("", "refers to %.80q, which is not in after", ref.Parent)
		} else if ref.SkipFailed && !queue.IsBatchID(id) {
			return nil, job.Invalid("", `has "skip_failed", which is only for a batch, and %.80q is none`, ref.Parent)
		}
		refers = true
		return value, nil
	})
	return replaced, refers, err
}

// ParentID gives the id of a job's parent from its id or its name in a graph.
func ParentID(after []string, spec queue.Spec, idOrName string) (id string, found bool) {
	id = cmp.Or(spec.Names[idOrName], idOrName)
	return id, slices.Contains(after, id)
}

func (s *Service) setFiles(j *queue.NewJob, caller Caller, sources []job.Source) error {
	for _, named := range sources {
		// An empty one is the kind's to refuse, or lies under a reference.
		if named.URL == "" || strings.Contains(named.URL, standIn) {
			continue
		}
		ref, err := source.Parse(named.URL)
		if err != nil {
			return job.Invalid(named.Field, "%v", err)
		}
		if _, found := ParentID(j.After, j.Spec, ref.Job); ref.Job != "" && !found {
			return job.Invalid(named.Field, "is the file of job %s, which is not in after", ref.Job)
		}
		if ref.Store != "" {
			if err := s.checkPlace(caller, named.Field, ref.Store, ref.Key); err != nil {
				return err
			}
		}
		if ref.File != "" && !slices.Contains(j.Files, ref.File) {
			j.Files = append(j.Files, ref.File)
		}
	}
	return nil
}

// underInput turns a kind's complaint into one about the request's input field.
func underInput(err error) error {
	if err == nil {
		return nil
	}
	if _, named := errors.AsType[*job.FieldError](err); !named {
		return job.Invalid("input", "%v", err)
	}
	return Under("input", err)
}
