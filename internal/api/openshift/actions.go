package openshift

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	osappsv1 "github.com/openshift/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/kubernetes"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/dcrollout"
)

func getConfig(ctx context.Context, configs *kind.Store, name string) (*config, error) {
	obj, err := configs.Get(ctx, name, &metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return obj.(*config).DeepCopy(), nil
}

func invalid(kind, name string, err *field.Error) error {
	return apierrors.NewInvalid(osappsv1.GroupVersion.WithKind(kind).GroupKind(), name, field.ErrorList{err})
}

// instantiate starts a rollout, for `oc rollout latest`.
type instantiate struct{ configs *kind.Store }

func (instantiate) New() runtime.Object { return &osappsv1.DeploymentRequest{} }

func (instantiate) Destroy() {}

func (s instantiate) Create(ctx context.Context, name string, obj runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	if err := admit(ctx, obj); err != nil {
		return nil, err
	}
	raise := func(_ context.Context, _, old runtime.Object) (runtime.Object, error) {
		dc := old.(*config).DeepCopy()
		if dc.Spec.Paused {
			return nil, invalid("DeploymentRequest", name, field.Invalid(field.NewPath("name"), name, "deployment config is paused, resume to continue"))
		}
		// Without force only a trigger may start one, and the controller has seen to those.
		if obj.(*osappsv1.DeploymentRequest).Force {
			dc.Status.LatestVersion++
			dc.Status.Details = &osappsv1.DeploymentDetails{Message: "manual change", Causes: []osappsv1.DeploymentCause{{Type: "Manual"}}}
		}
		return dc, nil
	}
	dc, _, err := s.configs.Update(ctx, name, rest.DefaultUpdatedObjectInfo(nil, raise), nil, nil, false, &metav1.UpdateOptions{DryRun: options.DryRun})
	return dc, err
}

// rollback answers `oc rollout undo` with the DeploymentConfig that it should write. It stores nothing.
type rollback struct {
	configs *kind.Store
	client  kubernetes.Interface
}

func (rollback) New() runtime.Object { return &osappsv1.DeploymentConfigRollback{} }

func (rollback) Destroy() {}

func (s rollback) Create(ctx context.Context, name string, obj runtime.Object, admit rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	if err := admit(ctx, obj); err != nil {
		return nil, err
	}
	request := obj.(*osappsv1.DeploymentConfigRollback)
	dc, err := getConfig(ctx, s.configs, name)
	if err != nil {
		return nil, err
	}
	was, err := s.earlier(ctx, dc, request.Spec.Revision)
	if err != nil {
		return nil, invalid("DeploymentConfigRollback", name, field.Invalid(field.NewPath("name"), name, err.Error()))
	}
	if request.Spec.IncludeTemplate {
		dc.Spec.Template = was.Spec.Template
	}
	if request.Spec.IncludeReplicationMeta {
		dc.Spec.Replicas, dc.Spec.Selector = was.Spec.Replicas, maps.Clone(was.Spec.Selector)
	}
	if request.Spec.IncludeTriggers {
		dc.Spec.Triggers = was.Spec.Triggers
	}
	if request.Spec.IncludeStrategy {
		dc.Spec.Strategy = was.Spec.Strategy
	}
	dc.Annotations = labels.Merge(dc.Annotations, request.UpdatedAnnotations)
	dc.Status.LatestVersion++
	return dc, nil
}

// earlier returns the DeploymentConfig as it was at a revision. Zero means the one before the latest.
func (s rollback) earlier(ctx context.Context, dc *config, revision int64) (*config, error) {
	switch latest := dc.Status.LatestVersion; latest {
	case 0:
		return nil, errors.New("cannot rollback an undeployed config")
	case 1:
		return nil, fmt.Errorf("no previous deployment exists for %q", dcrollout.Name(dc.Name, latest))
	case revision:
		return nil, fmt.Errorf("version %d is already the latest", revision)
	}
	name := dcrollout.Name(dc.Name, cmp.Or(revision, dc.Status.LatestVersion-1))
	rc, err := s.client.CoreV1().ReplicationControllers(dc.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return dcrollout.Config(rc)
}
