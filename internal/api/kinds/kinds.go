// Package kinds lists the kinds that the API server stores, and builds their
// scheme and their storage. docs/kinds.md says how to add one.
package kinds

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"

	"github.com/coracle/coracle/internal/api/kinds/admissionregistration"
	"github.com/coracle/coracle/internal/api/kinds/apps"
	"github.com/coracle/coracle/internal/api/kinds/autoscaling"
	"github.com/coracle/coracle/internal/api/kinds/batch"
	"github.com/coracle/coracle/internal/api/kinds/certificates"
	"github.com/coracle/coracle/internal/api/kinds/coordination"
	"github.com/coracle/coracle/internal/api/kinds/core"
	"github.com/coracle/coracle/internal/api/kinds/devices"
	"github.com/coracle/coracle/internal/api/kinds/discovery"
	"github.com/coracle/coracle/internal/api/kinds/flowcontrol"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/networking"
	"github.com/coracle/coracle/internal/api/kinds/node"
	"github.com/coracle/coracle/internal/api/kinds/policy"
	"github.com/coracle/coracle/internal/api/kinds/rbac"
	"github.com/coracle/coracle/internal/api/kinds/scheduling"
	"github.com/coracle/coracle/internal/api/kinds/storage"
)

// All returns every built-in kind that is stored.
func All() []kind.Kind {
	return slices.Concat(
		admissionregistration.Kinds(), apps.Kinds(), autoscaling.Kinds(), batch.Kinds(), certificates.Kinds(),
		coordination.Kinds(), core.Kinds(), devices.Kinds(), discovery.Kinds(), flowcontrol.Kinds(),
		networking.Kinds(), node.Kinds(), policy.Kinds(), rbac.Kinds(), scheduling.Kinds(),
		storage.Kinds(),
	)
}

// NewStores opens the storage of kinds that are installed in the scheme. The
// options' codec must encode each resource in its Kind's GroupVersionKind.
func NewStores(scheme *runtime.Scheme, options generic.RESTOptionsGetter, kinds []kind.Kind) (kind.Stores, error) {
	stores := kind.Stores{}
	for _, k := range kinds {
		if err := k.AddStores(stores, scheme, options); err != nil {
			for _, version := range stores {
				for _, store := range version {
					store.Destroy()
				}
			}
			return nil, fmt.Errorf("serve %s: %w", k.GroupResource(), err)
		}
	}
	return stores, nil
}
