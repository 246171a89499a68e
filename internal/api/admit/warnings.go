package admit

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration"

	"github.com/coracle/coracle/internal/api/compatibility"
)

// warnOfInertFields tells the client which parts of its object Coracle will not act on.
func warnOfInertFields() plugin {
	return plugin{validate: []handler{onWrite(func(ctx context.Context, r request, obj runtime.Object) error {
		if r.GetUserInfo().GetName() == user.APIServerUser {
			return nil // controllers read no warnings
		}
		for _, text := range compatibility.Warnings(obj) {
			warning.AddWarning(ctx, "", text)
		}
		return nil
	})}}
}

// keepBuiltInGroups stops a manifest such as metrics-server's from taking over a group that is built in.
func keepBuiltInGroups(builtIn func(schema.GroupVersion) bool) plugin {
	return plugin{mutate: []handler{onWrite(func(ctx context.Context, _ request, service *apiregistration.APIService) error {
		spec := &service.Spec
		if version := (schema.GroupVersion{Group: spec.Group, Version: spec.Version}); spec.Service != nil && builtIn(version) {
			spec.Service, spec.CABundle, spec.InsecureSkipTLSVerify = nil, nil, false
			warning.AddWarning(ctx, "", "spec.service: dropped, because Coracle serves "+version.String()+" itself")
		}
		return nil
	})}}
}
