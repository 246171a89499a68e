package openapi

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"
	"k8s.io/kube-openapi/pkg/aggregator"
	"k8s.io/kube-openapi/pkg/openapiconv"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// Aggregated is the servers of aggregated APIs. They are asked when a client asks, and never polled.
type Aggregated interface {
	Versions() []schema.GroupVersion
	// Read returns fs.ErrNotExist for a path that the server does not have.
	Read(ctx context.Context, version schema.GroupVersion, path string) ([]byte, error)
}

// remotePart is what an aggregated API's server has said of itself.
type remotePart struct {
	version schema.GroupVersion
	// At most one of these is set. A server need not publish anything.
	v2, v3 []byte
}

func remotePath(version schema.GroupVersion) string { return "apis/" + version.String() }

// remotesV2 leaves out a server that fails, since clients need the one document for every other kind.
func (h *Handler) remotesV2(ctx context.Context) []remotePart {
	versions := h.Aggregated.Versions()
	parts := make([]remotePart, len(versions))
	var reads sync.WaitGroup
	for i, version := range versions {
		reads.Go(func() {
			body, err := h.Aggregated.Read(ctx, version, "/openapi/v2")
			if err == nil {
				parts[i] = remotePart{version: version, v2: body}
			} else if !errors.Is(err, fs.ErrNotExist) {
				klog.FromContext(ctx).Error(err, "Could not read an aggregated API's OpenAPI document", "api", version)
			}
		})
	}
	reads.Wait()
	return slices.DeleteFunc(parts, func(part remotePart) bool { return part.v2 == nil })
}

// remoteV3 falls back on version 2, as upstream does.
func (h *Handler) remoteV3(ctx context.Context, version schema.GroupVersion) (part remotePart, err error) {
	part.version = version
	if part.v3, err = h.Aggregated.Read(ctx, version, "/openapi/v3/"+remotePath(version)); errors.Is(err, fs.ErrNotExist) {
		if part.v2, err = h.Aggregated.Read(ctx, version, "/openapi/v2"); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	return part, err
}

func (p remotePart) identity() string {
	return fmt.Sprintf("%s %x %x\n", p.version, sha256.Sum256(p.v2), sha256.Sum256(p.v3))
}

// swagger keeps only the paths of the part's own API, and the definitions that those use.
func (p remotePart) swagger() (*spec.Swagger, error) {
	var whole spec.Swagger
	if err := whole.UnmarshalJSON(p.v2); err != nil {
		return nil, err
	}
	return aggregator.FilterSpecByPathsWithoutSideEffects(&whole, []string{"/" + remotePath(p.version) + "/"}), nil
}

func (p remotePart) mergeInto(document *spec.Swagger) {
	own, err := p.swagger()
	if err == nil {
		err = aggregator.MergeSpecsIgnorePathConflictRenamingDefinitionsAndParameters(document, own)
	}
	if err != nil {
		klog.ErrorS(err, "Left an aggregated API out of /openapi/v2", "api", p.version)
	}
}

func (p remotePart) renderV3() ([]byte, error) {
	switch {
	case p.v3 != nil:
		return p.v3, json.Unmarshal(p.v3, new(spec3.OpenAPI))
	case p.v2 != nil:
		own, err := p.swagger()
		if err != nil {
			return nil, err
		}
		return openapiconv.ConvertV2ToV3(own).MarshalJSON()
	}
	// The index names it, and some clients read all that the index names.
	empty := spec3.OpenAPI{Version: "3.0.0", Info: &spec.Info{InfoProps: spec.InfoProps{Title: p.version.String(), Version: p.version.Version}}, Paths: &spec3.Paths{}, Components: &spec3.Components{}}
	return empty.MarshalJSON()
}
