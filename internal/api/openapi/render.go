package openapi

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	custombuilder "k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"k8s.io/kube-openapi/pkg/builder"
	"k8s.io/kube-openapi/pkg/builder3"
	"k8s.io/kube-openapi/pkg/common/restfuladapter"
	"k8s.io/kube-openapi/pkg/handler"
	"k8s.io/kube-openapi/pkg/handler3"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// customVersion is one served version of a custom resource.
type customVersion struct {
	definition *apiextensionsv1.CustomResourceDefinition
	name       string
}

func (v customVersion) path() string { return "apis/" + v.definition.Spec.Group + "/" + v.name }

type customVersions []customVersion

func servedVersions(definitions []*apiextensionsv1.CustomResourceDefinition) (served customVersions) {
	slices.SortFunc(definitions, func(a, b *apiextensionsv1.CustomResourceDefinition) int { return strings.Compare(a.Name, b.Name) })
	for _, definition := range definitions {
		for _, version := range definition.Spec.Versions {
			if version.Served && apihelpers.IsCRDConditionTrue(definition, apiextensionsv1.Established) {
				served = append(served, customVersion{definition, version.Name})
			}
		}
	}
	return served
}

func (c customVersions) at(path string) customVersions {
	return slices.DeleteFunc(slices.Clone(c), func(v customVersion) bool { return v.path() != path })
}

// identity changes whenever a schema may have.
func (c customVersions) identity() string {
	var identity strings.Builder
	for _, version := range c {
		fmt.Fprintln(&identity, version.definition.UID, version.definition.Generation, version.name)
	}
	return identity.String()
}

func (h *Handler) render(at address, more extensions) ([]byte, error) {
	if at.path == "" {
		body, err := h.renderV2(more)
		if err != nil || !at.protobuf {
			return body, err
		}
		return handler.ToProtoBinary(body)
	}
	body, err := h.renderV3(at.path, more)
	if err != nil || !at.protobuf {
		return body, err
	}
	return handler3.ToV3ProtoBinary(body)
}

func (h *Handler) renderV2(more extensions) ([]byte, error) {
	builtIn, err := builder.BuildOpenAPISpecFromRoutes(restfuladapter.AdaptWebServices(h.Routes), h.Schemas.v2())
	if err != nil {
		return nil, err
	}
	var parts []*spec.Swagger
	for _, version := range more.custom {
		part, err := custombuilder.BuildOpenAPIV2(version.definition, version.name, custombuilder.Options{V2: true, IncludeSelectableFields: true})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", version.definition.Name, err)
		}
		parts = append(parts, part)
	}
	merged, err := custombuilder.MergeSpecs(builtIn, parts...)
	if err != nil {
		return nil, err
	}
	for _, part := range more.remote {
		part.mergeInto(merged)
	}
	merged.Definitions = handler.PruneDefaults(merged.Definitions)
	return merged.MarshalJSON()
}

func (h *Handler) renderV3(path string, more extensions) ([]byte, error) {
	if len(more.remote) > 0 {
		return more.remote[0].renderV3()
	}
	var parts []*spec3.OpenAPI
	if routes := h.routesAt(path); routes != nil {
		part, err := builder3.BuildOpenAPISpecFromRoutes(restfuladapter.AdaptWebServices(routes), h.Schemas.V3())
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	for _, version := range more.custom {
		part, err := custombuilder.BuildOpenAPIV3(version.definition, version.name, custombuilder.Options{IncludeSelectableFields: true})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", version.definition.Name, err)
		}
		parts = append(parts, part)
	}
	merged, err := custombuilder.MergeSpecsV3(parts...)
	if err != nil {
		return nil, err
	}
	return merged.MarshalJSON()
}
