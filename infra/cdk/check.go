package cdk

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"

	"github.com/sluiceq/sluice/shared/config"
)

// openSettings may be given in Props.Settings.
var openSettings = append([]string{
	"LLM_URL", "LLM_API_KEY_SECRET", "RESULT_TTL_SEC", "SLUICE_ACCEPT_LOSS", "SLUICE_ALLOW_NETS", "SLUICE_CPU_SLOTS",
	"SLUICE_IO_SLOTS", "SLUICE_LEASE", "SLUICE_NAMESPACE", "SLUICE_PUBLIC_URL", "SLUICE_WORKER_INPUT_MB",
}, traceSettings...)

const leastWorkerTimeout = 15 * time.Minute

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func isToken(value string) bool { return *awscdk.Token_IsUnresolved(value) }

func hasPassword(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil {
		return false
	}
	_, has := parsed.User.Password()
	return has
}

func (p Props) check() error {
	var faults []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			faults = append(faults, fmt.Errorf(format, args...))
		}
	}
	if p.Redis == nil {
		faults = append(faults, p.choice().check())
	}
	if p.MoveFrom != nil {
		err := choice(*p.MoveFrom).check()
		require(err == nil, "move from: %w", err)
		require(p.MoveFrom.Profile != p.Profile, "move from: must be another profile than %s; a node type changes without a move", p.Profile)
		require(p.Snapshot == "", "snapshot: a Redis that is moved to must start empty; the snapshot of the one before belongs in move from")
	}
	require(len(p.Zones) == 0 || len(p.Zones) == 2 && p.Zones[0] != p.Zones[1], "zones: must name two, such as us-east-1a and us-east-1b")
	require(len(p.Zones) == 0 || p.natGateways() > 0, "zones: apply only to a VPC that the stack makes")
	require(p.RequestsPerSecond >= 0, "requests per second: must not be negative")
	require(p.OldestWaitAlarm >= 0, "oldest wait alarm: must not be negative")
	// With less, the built-in kinds' default timeouts would not fit.
	require(p.WorkerTimeout == 0 || p.WorkerTimeout >= leastWorkerTimeout && p.WorkerTimeout <= config.MaxWorkerTimeout && p.WorkerTimeout%time.Second == 0,
		"worker timeout: must be whole seconds, from 15m to 30m")
	for _, name := range sortedKeys(p.Settings) {
		require(slices.Contains(openSettings, name), "settings: %s cannot be set; these can: %s", name, strings.Join(openSettings, ", "))
		require(!hasPassword(p.Settings[name]), "settings: %s holds a password, which would be in the template", name)
	}
	for _, name := range sortedKeys(p.ReservedConcurrency) {
		_, known := functions[name]
		require(known, "reserved concurrency: %q is not one of %s", name, strings.Join(sortedKeys(functions), ", "))
		// With none, Lambda drops the function's events. A dispatcher overlaps its successor.
		least := 1
		if name == dispatcher {
			least = 2
		}
		require(p.ReservedConcurrency[name] >= least, "reserved concurrency: %s must have at least %d", name, least)
	}
	if p.Redis != nil {
		require(p.Redis.URL != "", "redis: needs a URL")
		require(!hasPassword(p.Redis.URL), "redis: the URL holds a password, which would be in the template; give it as a secret")
		require(p.choice() == choice{}, "redis: a profile, node type or snapshot does not apply to a Redis of your own")
	}
	return errors.Join(faults...)
}

// loadSettings puts the settings and the file through the checks that the
// functions make when they start.
func (d *deployment) loadSettings() error {
	// The metrics' dimension as well, so unique in the account.
	namespace := strings.ToLower(*awscdk.Names_UniqueResourceName(d.scope,
		&awscdk.UniqueResourceNameOptions{MaxLength: new(64.0), Separator: new("-"), AllowedSpecialCharacters: new("-")}))
	var err error
	if d.settings, err = d.props.load(namespace); err != nil {
		return err
	}
	var faults []error
	for _, name := range sortedKeys(d.settings.File.Stores) {
		if d.settings.File.Stores[name].Bucket == "" {
			faults = append(faults, fmt.Errorf("%s: stores.%s: needs a bucket to deploy, since a function keeps no folder", d.props.ConfigFile, name))
		}
	}
	secrets := secretsOf(d.settings.File)
	for _, key := range sortedKeys(secrets) {
		if s := secrets[key]; s.Secret == "" {
			faults = append(faults, fmt.Errorf("%s: %s: is needed to deploy, since no function has the variable %s; name a secret in Secrets Manager",
				d.props.ConfigFile, key, s.Env))
		}
	}
	return errors.Join(faults...)
}

// load gives the settings as the functions will have them. An empty namespace is Sluice's default.
func (p Props) load(namespace string) (config.Settings, error) {
	variables := map[string]string{"SLUICE_CONFIG": p.ConfigFile, "SLUICE_NAMESPACE": namespace}
	for name, value := range p.Settings {
		// A token has no value to check until the stack is deployed.
		if (strings.HasSuffix(name, "_URL") || strings.HasSuffix(name, "_ENDPOINT")) && isToken(value) {
			value = "https://token.invalid"
		}
		if value != "" {
			variables[name] = value
		}
	}
	if own := p.Redis; own != nil && !isToken(own.URL) {
		variables["REDIS_URL"] = own.URL
	}
	return loadWith(variables)
}

// loadWith runs config.Load on variables in place of this process's own.
func loadWith(variables map[string]string) (config.Settings, error) {
	names := slices.Clone(traceSettings)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			names = append(names, name)
		}
	}
	for field := range reflect.TypeFor[config.Settings]().Fields() {
		names = append(names, field.Tag.Get("env"))
	}
	for _, name := range names {
		if before, set := os.LookupEnv(name); set {
			defer os.Setenv(name, before)
		} else {
			defer os.Unsetenv(name)
		}
		if err := os.Setenv(name, variables[name]); err != nil {
			return config.Settings{}, fmt.Errorf("%s: %w", name, err)
		}
	}
	return config.Load()
}

// secretsOf lists the file's secrets, by the key that names each in Secrets Manager.
func secretsOf(file config.File) map[string]config.Secret {
	secrets := map[string]config.Secret{
		"email.smtp.password.secret": file.Email.SMTP.Password,
		"alerts.secret_url.secret":   file.Alerts.SecretURL,
	}
	for name, provider := range file.Providers {
		secrets["providers."+name+".api_key_secret"] = config.Secret{Env: provider.APIKeyEnv, Secret: provider.APIKeySecret}
	}
	for name, endpoint := range file.Endpoints {
		secrets["endpoints."+name+".secret_url.secret"] = endpoint.SecretURL
		for header, secret := range endpoint.SecretHeaders {
			secrets["endpoints."+name+".secret_headers."+header+".secret"] = secret
		}
		if auth := endpoint.Auth.OAuth2; auth != nil {
			secrets["endpoints."+name+".auth.oauth2.client_secret.secret"] = auth.ClientSecret
		}
		if auth := endpoint.Auth.HMAC; auth != nil {
			secrets["endpoints."+name+".auth.hmac.key.secret"] = auth.Key
		}
	}
	maps.DeleteFunc(secrets, func(_ string, s config.Secret) bool { return s == config.Secret{} })
	return secrets
}
