package admit

import (
	"context"

	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
)

// deviceAdminAccess lets a claim ask for administrative access to devices only in a namespace labelled for it.
func deviceAdminAccess(client kubernetes.Interface) plugin {
	return plugin{validate: []handler{func(ctx context.Context, r request) error {
		asked := adminAccessPath(r)
		if asked == nil || r.GetOperation() != admission.Create {
			return nil
		}
		namespace, err := client.CoreV1().Namespaces().Get(ctx, r.GetNamespace(), metav1.GetOptions{})
		if err != nil || namespace.Labels[resourcev1.DRAAdminNamespaceLabelKey] == "true" {
			return err
		}
		return apierrors.NewInvalid(r.GetKind().GroupKind(), r.GetName(), field.ErrorList{field.Forbidden(asked,
			"admin access to devices requires the `"+resourcev1.DRAAdminNamespaceLabelKey+": true` label on the containing namespace")})
	}}}
}

func adminAccessPath(r request) *field.Path {
	var requests []resourcev1.DeviceRequest
	switch obj := r.GetObject().(type) {
	case *resourcev1.ResourceClaim:
		requests = obj.Spec.Devices.Requests
	case *resourcev1.ResourceClaimTemplate:
		requests = obj.Spec.Spec.Devices.Requests
	}
	for i, asked := range requests {
		if asked.Exactly != nil && ptr.Deref(asked.Exactly.AdminAccess, false) {
			return field.NewPath("spec", "devices", "requests").Index(i).Child("adminAccess")
		}
	}
	return nil
}
