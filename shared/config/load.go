package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/caarlos0/env/v11"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/access"
)

// llmProvider is the provider that LLM_URL defines.
const llmProvider = "llm"

// MaxWorkerTimeout is the most that Lambda allows.
const MaxWorkerTimeout = 30 * time.Minute

const (
	// minLease leaves a worker 100 ms between renewals.
	minLease         = 300 * time.Millisecond
	minWorkerTimeout = 10 * time.Second
	// maxResultTTLSec is ten years, far from overflowing a time.Duration.
	maxResultTTLSec = 10 * 365 * 24 * 60 * 60
)

// Load reads the environment, where an empty variable counts as unset, and
// then the file that SLUICE_CONFIG names. LLM_URL becomes the provider "llm",
// unless the file defines it. An error names the variable or the line at fault.
func Load() (Settings, error) { return load(env.ToMap(os.Environ())) }

func load(variables map[string]string) (Settings, error) {
	for name, value := range variables {
		variables[name] = strings.TrimSpace(value)
	}
	var s Settings
	err := env.ParseWithOptions(&s, env.Options{
		Environment: variables,
		FuncMap:     map[reflect.Type]env.ParserFunc{reflect.TypeFor[[]netip.Prefix](): parseNets},
	})
	if err != nil {
		return Settings{}, nameVariable(err, variables)
	}
	if err := s.check(); err != nil {
		return Settings{}, err
	}
	if s.Traces, err = readTraces(variables); err != nil {
		return Settings{}, err
	}
	if s.ConfigPath != "" {
		if s.File, err = readFile(s.ConfigPath, s.LLMURL != ""); err != nil {
			return Settings{}, fmt.Errorf("SLUICE_CONFIG: %w", err)
		}
	}
	s.addLLMProvider()
	return s, nil
}

// parseNets takes a bare address as the range of that one address.
func parseNets(list string) (any, error) {
	var nets []netip.Prefix
	for _, text := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		if addr, err := netip.ParseAddr(text); err == nil {
			text += "/" + strconv.Itoa(addr.BitLen())
		}
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, err
		}
		nets = append(nets, prefix.Masked())
	}
	return nets, nil
}

// nameVariable rewords the parser's error, which names a Go field. It may
// quote the value: secrets are strings, and those always parse.
func nameVariable(err error, variables map[string]string) error {
	failure, ok := errors.AsType[env.ParseError](err)
	if !ok {
		return err
	}
	field, _ := reflect.TypeFor[Settings]().FieldByName(failure.Name)
	name := field.Tag.Get("env")
	want := map[reflect.Kind]string{
		reflect.Bool:   "true or false",
		reflect.Int:    "a whole number",
		reflect.Int64:  "a duration such as 15s",
		reflect.Slice:  "ranges such as 10.0.0.0/8, separated by commas",
		reflect.Struct: "a time such as 2026-12-25T09:30:00Z",
	}
	return fmt.Errorf("%s: must be %s, not %q", name, want[field.Type.Kind()], variables[name])
}

func (s *Settings) check() error {
	var faults []error
	require := func(ok bool, name, rule string) {
		if !ok {
			faults = append(faults, errors.New(name+": "+rule))
		}
	}
	_, port, _ := net.SplitHostPort(s.Addr)
	_, err := strconv.ParseUint(port, 10, 16)
	require(err == nil, "SLUICE_ADDR", "must be a host and a port, such as 127.0.0.1:8000")
	require(isName(s.Namespace), "SLUICE_NAMESPACE", nameRule)
	require(s.PublicURL == "" || isHTTPURL(s.PublicURL) && !strings.ContainsAny(s.PublicURL, "?#"),
		"SLUICE_PUBLIC_URL", urlRule+", without a query")
	rest, isSocket := strings.CutPrefix(s.SocketURL, "ws")
	require(s.SocketURL == "" || isSocket && isHTTPURL("http"+rest) && !strings.ContainsAny(rest, "?#"), "SLUICE_SOCKET_URL", "must be a wss:// URL, without a query")
	require(!strings.ContainsAny(s.Bucket, "/: "), "SLUICE_BUCKET", "must be a bucket's name, not its URL or ARN")
	if _, err := store.ParseURL(s.RedisURL); s.RedisURL != "" && err != nil {
		require(false, "REDIS_URL", err.Error())
	}
	if err := access.CheckAdminKey(s.AdminKey); err != nil {
		require(false, "SLUICE_ADMIN_KEY", err.Error())
	}
	require(s.LLMURL == "" || isHTTPURL(s.LLMURL), "LLM_URL", urlRule)
	require(s.ResultTTLSec >= 1 && s.ResultTTLSec <= maxResultTTLSec, "RESULT_TTL_SEC",
		fmt.Sprintf("must be from 1 to %d", maxResultTTLSec))
	require(s.Lease >= minLease, "SLUICE_LEASE", "must be at least "+minLease.String())
	require(s.Drain >= 0, "SLUICE_DRAIN", "must not be negative")
	require(s.WorkerTimeout >= minWorkerTimeout && s.WorkerTimeout <= MaxWorkerTimeout, "SLUICE_WORKER_TIMEOUT", "must be from 10s to 30m")
	require(s.IOSlots >= 1, "SLUICE_IO_SLOTS", "must be at least 1")
	require(s.CPUSlots >= 1, "SLUICE_CPU_SLOTS", "must be at least 1")
	require(s.WorkerInputMB >= 1 && s.WorkerInputMB <= 1<<20, "SLUICE_WORKER_INPUT_MB", "must be from 1 to 1048576")
	s.PublicURL, s.SocketURL = strings.TrimRight(s.PublicURL, "/"), strings.TrimRight(s.SocketURL, "/")
	return errors.Join(faults...)
}

func (s *Settings) addLLMProvider() {
	if _, defined := s.File.Providers[llmProvider]; defined || s.LLMURL == "" {
		return
	}
	provider := Provider{URL: s.LLMURL, APIKeySecret: s.LLMAPIKeySecret, Limits: s.File.Queues[llmProvider]}
	// Naming a variable that is not set would fail every call to a server that needs no key.
	if s.LLMAPIKey != "" {
		provider.APIKeyEnv = "LLM_API_KEY"
	}
	if s.File.Providers == nil {
		s.File.Providers = map[string]Provider{}
	}
	s.File.Providers[llmProvider] = provider
	delete(s.File.Queues, llmProvider)
}
