// Package openapi publishes the API's schemas. Building them all takes longer
// than starting the cluster, so each document is built when first asked for,
// and only its bytes are kept.
package openapi

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/emicklei/go-restful/v3"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/handler3"
)

// Handler serves /openapi/v2 and /openapi/v3.
type Handler struct {
	Schemas Schemas
	// Routes are those of the built-in groups.
	Routes []*restful.WebService
	// Definitions lists the cluster's custom resource definitions.
	Definitions func() []*apiextensionsv1.CustomResourceDefinition
	Aggregated  Aggregated

	mu       sync.Mutex
	rendered map[address]document
}

// address names one encoding of one document.
type address struct {
	// path is empty for version 2, which has one document.
	path     string
	protobuf bool
}

type document struct {
	// source identifies the extensions that the document was built from.
	source string
	body   []byte
	etag   string
}

// extensions are what a document holds beyond the built-in kinds.
type extensions struct {
	custom customVersions
	remote []remotePart
}

func (e extensions) identity() string {
	identity := e.custom.identity()
	for _, part := range e.remote {
		identity += part.identity()
	}
	return identity
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	protobuf := strings.Contains(r.Header.Get("Accept"), "protobuf")
	custom := servedVersions(h.Definitions())
	path, aggregated := strings.TrimPrefix(r.URL.Path, "/openapi/v3/"), h.Aggregated.Versions()
	switch remote := slices.IndexFunc(aggregated, func(v schema.GroupVersion) bool { return remotePath(v) == path }); {
	case r.URL.Path == "/openapi/v2":
		h.serve(w, r, address{protobuf: protobuf}, extensions{custom, h.remotesV2(r.Context())})
	case r.URL.Path == "/openapi/v3" || path == "":
		h.serveIndex(w, custom)
	case remote >= 0:
		part, err := h.remoteV3(r.Context(), aggregated[remote])
		if err != nil {
			http.Error(w, fmt.Sprintf("ask the server of %s for its schemas: %v", part.version, err), http.StatusServiceUnavailable)
			return
		}
		h.serve(w, r, address{path: path, protobuf: protobuf}, extensions{remote: []remotePart{part}})
	case len(h.routesAt(path)) > 0 || len(custom.at(path)) > 0:
		h.serve(w, r, address{path: path, protobuf: protobuf}, extensions{custom: custom.at(path)})
	default:
		http.NotFound(w, r)
	}
}

// serveIndex gives addresses without upstream's content hash, which would mean
// building every document. Clients then check their copies by ETag.
func (h *Handler) serveIndex(w http.ResponseWriter, custom customVersions) {
	index := handler3.OpenAPIV3Discovery{Paths: map[string]handler3.OpenAPIV3DiscoveryGroupVersion{}}
	add := func(path string) {
		index.Paths[path] = handler3.OpenAPIV3DiscoveryGroupVersion{ServerRelativeURL: "/openapi/v3/" + path}
	}
	for _, service := range h.Routes {
		add(strings.Trim(service.RootPath(), "/"))
	}
	for _, version := range custom {
		add(version.path())
	}
	for _, version := range h.Aggregated.Versions() {
		add(remotePath(version))
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(index) // only the client can fail it
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request, at address, more extensions) {
	doc, err := h.document(at, more)
	if err != nil {
		http.Error(w, fmt.Sprintf("build %s: %v", r.URL.Path, err), http.StatusInternalServerError)
		return
	}
	contentType := "application/json"
	switch {
	case at.protobuf && at.path == "":
		contentType = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
	case at.protobuf:
		contentType = "application/com.github.proto-openapi.spec.v3.v1.0+protobuf"
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Etag", doc.etag)
	w.Header().Add("Vary", "Accept")
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(doc.body))
}

func (h *Handler) document(at address, more extensions) (document, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	source := more.identity()
	if doc, ok := h.rendered[at]; ok && doc.source == source {
		return doc, nil
	}
	body, err := h.render(at, more)
	if err != nil {
		return document{}, err
	}
	if h.rendered == nil {
		h.rendered = map[address]document{}
	}
	h.rendered[at] = document{source: source, body: body, etag: fmt.Sprintf(`"%X"`, sha256.Sum256(body))}
	return h.rendered[at], nil
}

func (h *Handler) routesAt(path string) []*restful.WebService {
	for _, service := range h.Routes {
		if strings.Trim(service.RootPath(), "/") == path {
			return []*restful.WebService{service}
		}
	}
	return nil
}
