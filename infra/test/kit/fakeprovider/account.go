package fakeprovider

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// The routes of the Files and Batch APIs, as an Interceptor is told of them.
const (
	Upload      = "POST /files"
	ListFiles   = "GET /files"
	GetFile     = "GET /files/{id}"
	Download    = "GET /files/{id}/content"
	DeleteFile  = "DELETE /files/{id}"
	CreateBatch = "POST /batches"
	ListBatches = "GET /batches"
	GetBatch    = "GET /batches/{id}"
	CancelBatch = "POST /batches/{id}/cancel"
)

// Interceptor stands before those routes. It may call serve, with any writer, or answer by itself.
type Interceptor func(route string, w http.ResponseWriter, r *http.Request, serve http.HandlerFunc)

type file struct {
	id, name, purpose string
	content           []byte
	created           time.Time
	// pending is Azure's state of a file that nobody has yet asked after.
	pending bool
}

// account is what the provider keeps. Under /openai it behaves as Azure does.
type account struct {
	mu        sync.Mutex
	made      int
	files     map[string]*file
	batches   []*batch
	advance   Advance
	intercept Interceptor
}

// AzureURL is URL for a provider that is Azure's, with a deployment in it.
func (s *Server) AzureURL(deployment string) string {
	return s.server.URL + "/openai/deployments/" + deployment + "/chat/completions?api-version=2025-04-01-preview"
}

// Intercept replaces the interceptor. Nil is none.
func (s *Server) Intercept(intercept Interceptor) {
	s.account.mu.Lock()
	defer s.account.mu.Unlock()
	s.account.intercept = intercept
}

// Files names those that it still keeps.
func (s *Server) Files() []string {
	s.account.mu.Lock()
	defer s.account.mu.Unlock()
	return slices.Sorted(maps.Keys(s.account.files))
}

func (s *Server) routes() http.Handler {
	a, mux := &s.account, http.NewServeMux()
	a.files = map[string]*file{}
	mux.HandleFunc("/", s.serve)
	for route, handle := range map[string]func(*http.Request) (int, any){
		Upload: a.upload, ListFiles: a.listFiles, GetFile: a.getFile, Download: a.download, DeleteFile: a.deleteFile,
		CreateBatch: s.createBatch, ListBatches: a.listBatches, GetBatch: s.getBatch, CancelBatch: s.cancelBatch,
	} {
		serve := func(w http.ResponseWriter, r *http.Request) {
			a.mu.Lock()
			status, body := handle(r)
			a.mu.Unlock()
			content, isFile := body.([]byte)
			if !isFile {
				content = kit.Encode(body)
			}
			w.Header().Set("Content-Length", strconv.Itoa(len(content)))
			w.WriteHeader(status)
			_, _ = w.Write(content)
		}
		for _, base := range []string{" /v1/", " /openai/"} {
			mux.HandleFunc(strings.Replace(route, " /", base, 1), func(w http.ResponseWriter, r *http.Request) {
				a.mu.Lock()
				intercept := a.intercept
				a.mu.Unlock()
				if intercept == nil {
					serve(w, r)
				} else {
					intercept(route, w, r, serve)
				}
			})
		}
	}
	return mux
}

func isAzure(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/openai/") }

func refusal(status int, code, message string) (int, any) {
	return status, object{"error": object{"code": code, "message": message}}
}

func missing() (int, any) {
	return refusal(http.StatusNotFound, "not_found", "There is no such object.")
}

func (a *account) newID(prefix string) string {
	a.made++
	return fmt.Sprintf("%s%06d", prefix, a.made)
}

func (a *account) keep(name, purpose string, content []byte) *file {
	kept := &file{id: a.newID("file-"), name: name, purpose: purpose, content: content, created: time.Now()}
	a.files[kept.id] = kept
	return kept
}

func (f *file) view() object {
	status := map[bool]string{true: "pending", false: "processed"}[f.pending]
	return object{"id": f.id, "object": "file", "filename": f.name, "purpose": f.purpose, "bytes": len(f.content), "created_at": f.created.Unix(), "status": status}
}

func (a *account) upload(r *http.Request) (int, any) {
	if r.ContentLength < 0 {
		return refusal(http.StatusLengthRequired, "length_required", "The request must state its length.")
	}
	part, header, err := r.FormFile("file")
	if err != nil || r.FormValue("purpose") != "batch" || !strings.HasSuffix(header.Filename, ".jsonl") || header.Size > 200_000_000 {
		return refusal(http.StatusBadRequest, "invalid_file", "A batch's file is a .jsonl of 200 MB at most.")
	}
	defer part.Close()
	kept := a.keep(header.Filename, "batch", kit.Must(io.ReadAll(part)))
	kept.pending = isAzure(r)
	return http.StatusOK, kept.view()
}

// page gives the items after the request's cursor, of a list that is newest first.
func page(r *http.Request, items []object) (int, any) {
	slices.SortFunc(items, func(a, b object) int { return cmp.Compare(b["id"].(string), a["id"].(string)) })
	items = items[slices.IndexFunc(items, func(item object) bool { return item["id"] == r.FormValue("after") })+1:]
	limit, _ := strconv.Atoi(cmp.Or(r.FormValue("limit"), "20"))
	return http.StatusOK, object{"object": "list", "data": items[:min(limit, len(items))], "has_more": len(items) > limit}
}

func (a *account) listFiles(r *http.Request) (int, any) {
	items := []object{}
	for _, kept := range a.files {
		if kept.purpose == cmp.Or(r.FormValue("purpose"), kept.purpose) {
			items = append(items, kept.view())
		}
	}
	return page(r, items)
}

func (a *account) withFile(r *http.Request, do func(*file) any) (int, any) {
	if kept := a.files[r.PathValue("id")]; kept != nil {
		return http.StatusOK, do(kept)
	}
	return missing()
}

func (a *account) getFile(r *http.Request) (int, any) {
	return a.withFile(r, func(kept *file) any {
		defer func() { kept.pending = false }()
		return kept.view()
	})
}

func (a *account) download(r *http.Request) (int, any) {
	return a.withFile(r, func(kept *file) any { return kept.content })
}

func (a *account) deleteFile(r *http.Request) (int, any) {
	return a.withFile(r, func(kept *file) any {
		delete(a.files, kept.id)
		return object{"id": kept.id, "deleted": true}
	})
}
