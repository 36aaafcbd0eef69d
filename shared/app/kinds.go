package app

import (
	"net/http"
	"slices"

	"github.com/sluiceq/sluice/shared/internal/batches"
	"github.com/sluiceq/sluice/shared/internal/economy"
	"github.com/sluiceq/sluice/shared/internal/kinds/echo"
	"github.com/sluiceq/sluice/shared/internal/kinds/email"
	"github.com/sluiceq/sluice/shared/internal/kinds/httprequest"
	"github.com/sluiceq/sluice/shared/internal/kinds/image"
	"github.com/sluiceq/sluice/shared/internal/kinds/lambdainvoke"
	"github.com/sluiceq/sluice/shared/internal/kinds/llm"
	"github.com/sluiceq/sluice/shared/internal/kinds/video"
	"github.com/sluiceq/sluice/shared/internal/llm/transport"
	"github.com/sluiceq/sluice/shared/job"
)

// builtInKinds are the kinds that every deployment offers. A new one is one more line here.
func (a *App) builtInKinds(guarded *http.Client, servers transport.Servers) []job.Definition {
	settings := a.settings
	return append(llm.Kinds(settings.File, servers),
		echo.Kind,
		image.Thumbnail(),
		image.Compose(settings.FontsDir),
		video.Transcode(),
		email.New(settings.File.Email, a.secrets),
		httprequest.New(settings.File.Endpoints, guarded, a.secrets),
		lambdainvoke.New(settings.File.Functions),
	)
}

// internalKinds are the jobs that Sluice makes for itself.
func (a *App) internalKinds(guarded *http.Client, servers transport.Servers) []job.Definition {
	return append(a.sender.Kinds(guarded), batches.Loader(a.submit), economy.Carrier(a.submit, a.settings.File.Providers, llm.Protocols, servers))
}

// runnableKinds names those whose jobs this process should be given.
func (a *App) runnableKinds() []string {
	return slices.DeleteFunc(names(a.submit.Kinds), func(kind string) bool { return kind == video.Kind && !video.Installed() })
}
