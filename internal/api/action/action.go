// Package action serves the requests that do something rather than store
// something: binding, eviction, tokens, reviews and the deletion of a namespace.
package action

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/coracle/coracle/internal/api/authz"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/token"
)

// Access is how the server knows users and their rights.
type Access struct {
	Signer     *token.Signer
	Tokens     authenticator.Token
	Authorizer authorizer.Authorizer
	RBAC       *authz.RBAC
}

// Install adds the actions to the stores of the built-in kinds.
func Install(stores kind.Stores, access Access) {
	core, authn, authz := corev1.SchemeGroupVersion, authenticationv1.SchemeGroupVersion, authorizationv1.SchemeGroupVersion
	main := func(version schema.GroupVersion, resource string) *kind.Store {
		return stores[version][resource].(*kind.Store)
	}

	pods := main(core, "pods")
	bind := binder{pods.Store}.bind
	stores.Add(core, "bindings", resource[*corev1.Binding]{post[*corev1.Binding]{bind}, true})
	stores.Add(core, "pods/binding", subresource[*corev1.Binding]{post[*corev1.Binding]{bind}})

	evictor := evictor{
		pods: pods, podStatus: stores[core]["pods/status"].(rest.Updater),
		budgets:      main(policyv1.SchemeGroupVersion, "poddisruptionbudgets"),
		budgetStatus: stores[policyv1.SchemeGroupVersion]["poddisruptionbudgets/status"].(rest.Updater),
	}
	stores.Add(core, "pods/eviction", foreignOf(policyv1.SchemeGroupVersion, evictor.evict))

	issuer := issuer{signer: access.Signer, accounts: main(core, "serviceaccounts"), pods: pods, secrets: main(core, "secrets"), nodes: main(core, "nodes")}
	stores.Add(core, "serviceaccounts/token", foreignOf(authn, issuer.issue))

	stores.Add(core, "namespaces", &namespaces{Store: main(core, "namespaces")})

	addReview(stores, authn, false, access.reviewToken)
	addReview(stores, authn, false, reviewSelf)
	addReview(stores, authz, false, access.reviewSubject)
	addReview(stores, authz, true, access.reviewLocalSubject)
	addReview(stores, authz, false, access.reviewOwnAccess)
	addReview(stores, authz, false, access.reviewOwnRules)
}

// addReview serves a kind whose answer is its own status.
func addReview[T kind.Object](stores kind.Stores, version schema.GroupVersion, namespaced bool, review func(context.Context, T) error) {
	served := resource[T]{post[T]{func(ctx context.Context, obj T, _ *metav1.CreateOptions) (runtime.Object, error) {
		return obj, review(ctx, obj)
	}}, namespaced}
	stores.Add(version, served.GetSingularName()+"s", served)
}

// post answers the POST of a T.
type post[T kind.Object] struct {
	do func(context.Context, T, *metav1.CreateOptions) (runtime.Object, error)
}

func (post[T]) New() runtime.Object {
	return reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
}

func (post[T]) Destroy() {}

func (post[T]) kindName() string { return reflect.TypeFor[T]().Elem().Name() }

func (p post[T]) create(ctx context.Context, obj runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	if err := admit(ctx, obj.DeepCopyObject()); err != nil {
		return nil, err
	}
	return p.do(ctx, obj.(T), options)
}

type resource[T kind.Object] struct {
	post[T]
	namespaced bool
}

func (r resource[T]) NamespaceScoped() bool { return r.namespaced }

func (r resource[T]) GetSingularName() string {
	return strings.ToLower(r.kindName())
}

func (r resource[T]) Create(ctx context.Context, obj runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	return r.create(ctx, obj, admit, options)
}

type subresource[T kind.Object] struct{ post[T] }

// foreign is a subresource whose body is of another group than its parent.
type foreign[T kind.Object] struct {
	subresource[T]
	version schema.GroupVersion
}

func foreignOf[T kind.Object](version schema.GroupVersion, do func(context.Context, T, *metav1.CreateOptions) (runtime.Object, error)) foreign[T] {
	return foreign[T]{subresource[T]{post[T]{do}}, version}
}

func (f foreign[T]) GroupVersionKind(schema.GroupVersion) schema.GroupVersionKind {
	return f.version.WithKind(f.kindName())
}

// PreserveRequestObjectMetaSystemFieldsOnSubresourceCreate keeps a binding's UID, which is its precondition.
func (subresource[T]) PreserveRequestObjectMetaSystemFieldsOnSubresourceCreate() bool { return true }

func (s subresource[T]) Create(ctx context.Context, name string, obj runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	body := obj.(T)
	if body.GetName() == "" {
		body.SetName(name)
	}
	if body.GetName() != name {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("name in URL does not match name in %s object", s.kindName()))
	}
	return s.create(ctx, obj, admit, options)
}

func success() *metav1.Status { return &metav1.Status{Status: metav1.StatusSuccess} }

// get reads an object from a store, in the request's namespace.
func get[T kind.Object](ctx context.Context, store rest.Getter, name string) (T, error) {
	obj, err := store.Get(ctx, name, &metav1.GetOptions{})
	typed, _ := obj.(T)
	return typed, err
}
