package openapi

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	endpoints "k8s.io/apiserver/pkg/endpoints/openapi"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/coracle/coracle/internal/api/openapi/definitions"
)

const kindsExtension = "x-kubernetes-group-version-kind"

// Schemas describes the built-in types of some schemes.
type Schemas struct {
	version string
	namer   *endpoints.DefinitionNamer
}

// NewSchemas describes the types in schemes, as those of a Kubernetes version.
func NewSchemas(version string, schemes ...*runtime.Scheme) Schemas {
	return Schemas{version: version, namer: endpoints.NewDefinitionNamer(schemes...)}
}

// V3 is what server-side apply, and the version 3 documents, are built from.
func (s Schemas) V3() *common.OpenAPIV3Config {
	config := genericapiserver.DefaultOpenAPIV3Config(func(common.ReferenceCallback) map[string]common.OpenAPIDefinition {
		return definitions.GetOpenAPIDefinitions(references())
	}, s.namer)
	config.GetDefinitionName = s.name
	config.Info.Title, config.Info.Version = "Kubernetes", s.version
	return config
}

func (s Schemas) v2() *common.Config {
	config := genericapiserver.DefaultOpenAPIConfig(definitions.GetOpenAPIDefinitions, s.namer)
	config.GetDefinitionName = s.name
	config.Info.Title, config.Info.Version = "Kubernetes", s.version
	return config
}

// references parses each reference once, though thousands of fields share a few hundred.
func references() common.ReferenceCallback {
	parsed := map[string]spec.Ref{}
	return func(name string) spec.Ref {
		ref, ok := parsed[name]
		if !ok {
			ref = spec.MustCreateRef("#/components/schemas/" + common.EscapeJsonPointer(published(name)))
			parsed[name] = ref
		}
		return ref
	}
}

// name gives a type's published name and kinds. The built-in types are their
// own internal version, which clients must not see.
func (s Schemas) name(name string) (string, spec.Extensions) {
	name, extensions := s.namer.GetDefinitionName(published(name))
	if kinds, ok := extensions[kindsExtension].([]any); ok {
		extensions[kindsExtension] = slices.DeleteFunc(kinds, func(kind any) bool {
			return kind.(map[string]any)["version"] == runtime.APIVersionInternal
		})
	}
	return name, extensions
}

// published rewrites the Go path by which a type without a model name is known.
func published(name string) string {
	if strings.Contains(name, "/") {
		return util.ToRESTFriendlyName(name)
	}
	return name
}
