package action

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/token"
)

// issuer answers TokenRequests.
type issuer struct {
	signer                         *token.Signer
	accounts, pods, secrets, nodes rest.Getter
}

func (i issuer) issue(ctx context.Context, asked *authenticationv1.TokenRequest, _ *metav1.CreateOptions) (runtime.Object, error) {
	account, err := get[*corev1.ServiceAccount](ctx, i.accounts, asked.Name)
	if err != nil {
		return nil, err
	}
	if asked.UID != "" && asked.UID != account.UID {
		return nil, apierrors.NewConflict(corev1.Resource("serviceaccounts"), account.Name,
			fmt.Errorf("the UID in the token request (%s) does not match the UID of the service account (%s)", asked.UID, account.UID))
	}
	kind.FillPointer(&asked.Spec.ExpirationSeconds, 3600)
	if len(asked.Spec.Audiences) == 0 {
		asked.Spec.Audiences = []string{token.Issuer}
	}
	if problem := checkExpiration(*asked.Spec.ExpirationSeconds); problem != nil {
		return nil, apierrors.NewInvalid(schema.GroupKind{Group: authenticationv1.GroupName, Kind: "TokenRequest"}, "", field.ErrorList{problem})
	}
	bound := &token.Binding{Namespace: account.Namespace, Account: token.Ref{Name: account.Name, UID: account.UID}}
	if ref := asked.Spec.BoundObjectRef; ref != nil {
		if err := i.bind(ctx, bound, ref); err != nil {
			return nil, err
		}
	}
	now := time.Now()
	expiry := now.Add(time.Duration(*asked.Spec.ExpirationSeconds) * time.Second)
	signed, err := i.signer.Sign(&token.Claims{Bound: bound, RegisteredClaims: jwt.RegisteredClaims{
		Issuer: token.Issuer, Subject: serviceaccount.MakeUsername(account.Namespace, account.Name), Audience: asked.Spec.Audiences,
		IssuedAt: jwt.NewNumericDate(now), NotBefore: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(honouredUntil(asked.Spec, now, expiry)), ID: string(uuid.NewUUID()),
	}})
	asked.CreationTimestamp = metav1.NewTime(now)
	asked.Status = authenticationv1.TokenRequestStatus{Token: signed, ExpirationTimestamp: metav1.NewTime(expiry)}
	return asked, err
}

// honouredUntil gives the token that every pod is handed a year, as upstream does. Its holder
// is still told to replace it within the hour, but is not locked out when a machine wakes.
func honouredUntil(asked authenticationv1.TokenRequestSpec, now, expiry time.Time) time.Time {
	if *asked.ExpirationSeconds == token.PodSeconds && asked.BoundObjectRef != nil && asked.BoundObjectRef.Kind == "Pod" &&
		slices.Equal(asked.Audiences, []string{token.Issuer}) {
		return now.Add(365 * 24 * time.Hour)
	}
	return expiry
}

func checkExpiration(seconds int64) *field.Error {
	path := field.NewPath("spec", "expirationSeconds")
	switch {
	case seconds < 600:
		return field.Invalid(path, seconds, "may not specify a duration less than 10 minutes")
	case seconds > 1<<32:
		return field.Invalid(path, seconds, "may not specify a duration larger than 2^32 seconds")
	}
	return nil
}

// bind ties a token to the pod, secret or node that ref names.
func (i issuer) bind(ctx context.Context, bound *token.Binding, ref *authenticationv1.BoundObjectReference) error {
	var (
		obj kind.Object
		err error
		to  = &token.Ref{Name: ref.Name}
	)
	switch gvk := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind); gvk.GroupKind().String() {
	case "Pod":
		bound.Pod = to
		obj, err = i.bindPod(ctx, bound)
	case "Secret":
		bound.Secret = to
		obj, err = get[kind.Object](ctx, i.secrets, ref.Name)
	case "Node":
		bound.Node = to
		obj, err = i.node(ctx, ref.Name)
	default:
		return apierrors.NewBadRequest(fmt.Sprintf("cannot bind token to object of type %s", gvk))
	}
	if err != nil {
		return err
	}
	if to.UID = obj.GetUID(); ref.UID != "" && ref.UID != to.UID {
		return apierrors.NewConflict(schema.GroupResource{Resource: ref.Kind}, ref.Name, fmt.Errorf(
			"the UID in the bound object reference (%s) does not match the UID in record. The object might have been deleted and then recreated", ref.UID))
	}
	return nil
}

func (i issuer) bindPod(ctx context.Context, bound *token.Binding) (kind.Object, error) {
	pod, err := get[*corev1.Pod](ctx, i.pods, bound.Pod.Name)
	if err != nil {
		return nil, err
	}
	if pod.Spec.ServiceAccountName != bound.Account.Name {
		return nil, apierrors.NewBadRequest(fmt.Sprintf(
			"cannot bind token for serviceaccount %q to pod running with different serviceaccount name.", bound.Account.Name))
	}
	if pod.Spec.NodeName != "" {
		bound.Node = &token.Ref{Name: pod.Spec.NodeName}
		if node, err := i.node(ctx, pod.Spec.NodeName); err == nil {
			bound.Node.UID = node.GetUID()
		}
	}
	return pod, nil
}

func (i issuer) node(ctx context.Context, name string) (kind.Object, error) {
	return get[kind.Object](request.WithNamespace(ctx, metav1.NamespaceNone), i.nodes, name)
}
