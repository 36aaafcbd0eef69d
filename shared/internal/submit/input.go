package submit

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/platform/source"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit/refs"
	"github.com/sluiceq/sluice/shared/job"
)

// standIn takes a reference's place while the input is validated at submit.
const standIn = "(a parent's result)"

// setInput validates the input, and gives it as it was validated: with stand-ins for references.
func setInput(j *queue.NewJob, caller Caller, kind Kind, input json.RawMessage) (checked json.RawMessage, err error) {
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

	checked, referring, err := withStandIns(compact, j.After, j.Spec)
	if err != nil {
		return nil, underInput(err)
	}
	j.Refers = len(referring) > 0
	if err := caller.mayCall(kind.Name, checked); err != nil {
		return nil, err
	}
	if kind.Plan == nil { // Planning validates too.
		if err = kind.Validate(checked); concernsAny(err, referring) {
			err = nil // The worker validates again, with the real value.
		}
	}
	if err == nil {
		err = setFiles(j, kind.Sources(checked))
	}
	return checked, underInput(err)
}

// withStandIns replaces an input's references, and gives the fields that they stood in.
func withStandIns(input json.RawMessage, after []string, spec queue.Spec) (replaced json.RawMessage, fields []string, err error) {
	if len(after) == 0 {
		return input, nil, nil
	}
	replaced, err = refs.Resolve(input, func(field string, ref refs.Reference) (json.RawMessage, error) {
		if _, found := ParentID(after, spec, ref.Parent); !found {
			return nil, job.Invalid(field, "refers to %.80q, which is not in after", ref.Parent)
		}
		fields = append(fields, field)
		return strictjson.String(standIn), nil
	})
	return replaced, fields, err
}

// ParentID gives the id of a job's parent from its id or its name in a graph.
func ParentID(after []string, spec queue.Spec, idOrName string) (id string, found bool) {
	id = cmp.Or(spec.Names[idOrName], idOrName)
	return id, slices.Contains(after, id)
}

var arrayIndex = regexp.MustCompile(`\[\d+\]`)

// concernsAny reports whether err is about one of fields, or about what holds or is held by one.
func concernsAny(err error, fields []string) bool {
	fault, ok := errors.AsType[*job.FieldError](err)
	if !ok {
		return false
	}
	// encoding/json leaves array indexes out of its paths.
	plain := func(path string) string { return strings.TrimPrefix(arrayIndex.ReplaceAllString(path, "")+".", ".") }
	return slices.ContainsFunc(fields, func(field string) bool {
		return strings.HasPrefix(plain(fault.Field), plain(field)) || fault.Field != "" && strings.HasPrefix(plain(field), plain(fault.Field))
	})
}

func setFiles(j *queue.NewJob, sources []job.Source) error {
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
	fault, ok := errors.AsType[*job.FieldError](err)
	if !ok {
		return job.Invalid("input", "%v", err)
	}
	if fault.Field == "" || fault.Field[0] == '[' {
		return job.Invalid("input"+fault.Field, "%s", fault.Message)
	}
	return job.Invalid("input."+fault.Field, "%s", fault.Message)
}
