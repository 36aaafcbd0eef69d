package submit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/inputschema"
	"github.com/sluiceq/sluice/shared/internal/platform/source"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// maxRemoteFiles bounds what one script pins.
const maxRemoteFiles = 200

// Declaration is a remote kind's defaults, and what its input must be like.
type Declaration struct {
	Timeout     job.Duration    `json:"timeout,omitempty" doc:"Limit of one attempt, at most 24h. 1m by default"`
	MaxAttempts int             `json:"max_attempts,omitempty" doc:"The first try included. 3 by default. The waits between them are 2s, doubling to 1m"`
	Deadline    job.Duration    `json:"deadline,omitempty" doc:"The default of its jobs' deadline"`
	InputSchema json.RawMessage `json:"input_schema,omitempty" doc:"A JSON Schema that each input is checked against at submit, and again with its parents' results. Draft 2020-12 or 7, up to 64 KiB, with RE2 patterns. A $ref is a path within it, and must not lead back to itself"`
}

// NameTaken refuses a name for a remote kind.
type NameTaken struct{ job.FieldError }

// CheckRemoteName gives a *job.FieldError for what is no name, and a *NameTaken for one that no remote kind can have.
func (s *Service) CheckRemoteName(field, name string) error {
	if err := CheckKindName(field, name); err != nil {
		return err
	}
	taken := func(why string) error { return &NameTaken{job.FieldError{Field: field, Message: name + why}} }
	switch _, compiledIn := s.Kinds[name]; {
	case compiledIn:
		return taken(" is compiled in, so it cannot be a remote kind")
	case slices.Contains(s.Providers, homeQueue(name)):
		return taken(" begins with a provider's name, whose queue runs only LLM jobs")
	case s.Kinds.hasInternalIn(homeQueue(name)):
		return taken(" begins with the name of a queue that runs only the jobs that Sluice makes itself")
	}
	return nil
}

// Declare makes a remote kind, or replaces it. Its errors are those of CheckRemoteName, a *job.FieldError, or the queue's.
func (s *Service) Declare(ctx context.Context, name string, declared Declaration) (Kind, error) {
	if string(declared.InputSchema) == "null" {
		declared.InputSchema = nil
	}
	err := cmp.Or(
		s.CheckRemoteName("name", name), checkMaxAttempts(declared.MaxAttempts),
		CheckSpan("timeout", declared.Timeout, handler.MaxTimeout), CheckSpan("deadline", declared.Deadline, MaxSpan),
	)
	if err == nil && declared.InputSchema != nil {
		_, err = inputschema.Compile(declared.InputSchema)
		err = Under("input_schema", err)
	}
	if err != nil {
		return Kind{}, err
	}
	text, _ := strictjson.Encode(declared) // It was decoded from JSON.
	return s.declared.kindOf(name, string(text)), s.Queue.Declare(ctx, name, remoteQueue(name), string(text))
}

// Withdraw has new jobs of a remote kind refused. Those that it has go on.
func (s *Service) Withdraw(ctx context.Context, name string) error {
	if _, compiledIn := s.Kinds[name]; compiledIn {
		return s.CheckRemoteName("name", name)
	}
	if _, err := s.Queue.Declaration(ctx, name); err != nil {
		return err
	}
	return s.Queue.Declare(ctx, name, remoteQueue(name), "")
}

func remoteQueue(kind string) queue.Config {
	return queueConfig(homeQueue(kind), config.Limits{}, defaultConcurrency, config.Provider{})
}

// Remote gives a remote kind as it is declared now, or store.ErrNotFound.
func (s *Service) Remote(ctx context.Context, name string) (Kind, error) {
	if kind, read := s.remembered[name]; read {
		return kind, nil
	}
	if CheckKindName("", name) != nil {
		return Kind{}, store.ErrNotFound
	}
	text, err := s.Queue.Declaration(ctx, name)
	if err != nil {
		return Kind{}, err
	}
	kind := s.declared.kindOf(name, text)
	if s.remembered != nil {
		s.remembered[name] = kind
	}
	return kind, nil
}

// Remembering gives a Service that reads each remote kind once. It is for one goroutine that prepares many jobs.
func (s *Service) Remembering() *Service {
	once := *s
	once.remembered = Catalog{}
	return &once
}

// AllKinds gives the compiled-in and the remote kinds, and how many live workers each has.
func (s *Service) AllKinds(ctx context.Context) (kinds Catalog, workers map[string]int, err error) {
	stored, err := s.Queue.Kinds(ctx)
	kinds = maps.Clone(s.Kinds)
	for name, text := range stored.Declarations {
		if _, compiledIn := kinds[name]; !compiledIn {
			kinds[name] = s.declared.kindOf(name, text)
		}
	}
	return kinds, stored.Workers, err
}

// declaredKinds spares reading a schema for each job. It holds a declaredKind for each name.
type declaredKinds struct{ byName sync.Map }

type declaredKind struct {
	text string
	kind Kind
}

func (d *declaredKinds) kindOf(name, text string) Kind {
	if known, _ := d.byName.Load(name); known != nil && known.(declaredKind).text == text {
		return known.(declaredKind).kind
	}
	var declared Declaration
	_ = json.Unmarshal([]byte(text), &declared) // Declare has encoded it.
	schema := sync.OnceValues(func() (*inputschema.Schema, error) { return inputschema.Compile(declared.InputSchema) })
	kind := Kind{Remote: true, Deadline: time.Duration(declared.Deadline), Schema: func() json.RawMessage { return declared.InputSchema }}
	kind.Kind = job.Kind[json.RawMessage, json.RawMessage]{
		Name: name, Timeout: time.Duration(declared.Timeout), MaxAttempts: declared.MaxAttempts, Sources: storedSources,
		Validate: func(input json.RawMessage) error {
			if len(storedSources(input)) > maxRemoteFiles {
				return job.Invalid("", "names more than %d files", maxRemoteFiles)
			}
			if declared.InputSchema == nil {
				return nil
			}
			compiled, err := schema()
			if err != nil {
				return errors.New("cannot be checked: declare the kind again")
			}
			return compiled.Check(input)
		},
	}.Untyped()
	d.byName.Store(name, declaredKind{text, kind})
	return kind
}

// storedSource matches a whole string of JSON, as encoders that escape slashes write it too.
var storedSource = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[:,\[])("sluice:\\?/\\?/(?:[^"\\]|\\.)+")`)
})

// storedSources finds the uploads, parents' files and stores' objects that a compact input names, anywhere in it.
func storedSources(input json.RawMessage) (sources []job.Source) {
	if !bytes.Contains(input, []byte(`"sluice:`)) {
		return nil
	}
	seen := map[string]bool{}
	for _, match := range storedSource().FindAllSubmatch(input, -1) {
		var url string
		_ = json.Unmarshal(match[1], &url)
		if _, err := source.Parse(url); err == nil && !seen[url] {
			sources, seen[url] = append(sources, job.Source{URL: url}), true
		}
	}
	return sources
}

// NamesSource reports whether a remote kind's input has a source.
func NamesSource(input json.RawMessage, url string) bool {
	compact, _ := strictjson.Compact(input) // It has been checked.
	return slices.Contains(storedSources(compact), job.Source{URL: url})
}
