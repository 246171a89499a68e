package registrar

import (
	"context"
	"crypto/subtle"
	"maps"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/enrol"
)

func (r *registrar) join(request *http.Request, a enrol.Application) (any, error) {
	ctx := request.Context()
	if err := enrol.NewTokens(r.Client).Check(ctx, a.TokenID, a.TokenSecret); err != nil {
		return nil, err
	}
	key, err := provenKey(a.Renewal)
	if err != nil {
		return nil, err
	}
	servers, err := r.Servers(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkApplication(a, r.Network, servers, source(request)); err != nil {
		return nil, err
	}
	r.placing.Lock()
	defer r.placing.Unlock()
	node, err := r.place(ctx, a)
	// Each lost race is one that another machine won, so this ends.
	for apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		node, err = r.place(ctx, a)
	}
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
		return nil, enrol.Refusal(err.Error())
	} else if err != nil {
		return nil, err
	}
	klog.FromContext(ctx).Info("A machine has joined", "node", node.Name, "address", a.Address, "token", a.TokenID)
	return r.certify(request, node, key)
}

// place makes the machine's Node, or finds the one that it has.
func (r *registrar) place(ctx context.Context, a enrol.Application) (*corev1.Node, error) {
	client := r.Client.CoreV1().Nodes()
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var own *corev1.Node
	for i := range list.Items {
		if node := &list.Items[i]; node.Name == a.Name {
			own = node
		}
	}
	if own != nil && subtle.ConstantTimeCompare([]byte(own.Annotations[enrol.MachineAnnotation]), []byte(enrol.Digest(a.Machine))) != 1 {
		return nil, refuse("the node name %q is already in use by another machine; choose another name, "+
			"or if that machine is gone for good, first run: kubectl delete node %[1]s", a.Name)
	}
	if own != nil && own.DeletionTimestamp != nil {
		return nil, refuse("node %q is being deleted, and its finalizers %s hold it; join again once it has gone", a.Name, own.Finalizers)
	}
	if err := checkAddressIsFree(a, list.Items); err != nil {
		return nil, err
	}
	if own != nil {
		own.Annotations[enrol.AddressAnnotation] = a.Address.String()
		return client.Update(ctx, own, metav1.UpdateOptions{})
	}
	pods, err := freeRange(r.Network, list.Items)
	if err != nil {
		return nil, err
	}
	labels := map[string]string{corev1.LabelHostname: a.Name}
	maps.Copy(labels, a.Labels)
	return client.Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: a.Name, Labels: labels, Annotations: map[string]string{
			enrol.MachineAnnotation: enrol.Digest(a.Machine), enrol.AddressAnnotation: a.Address.String(),
		}},
		Spec: corev1.NodeSpec{PodCIDR: pods.String(), Taints: a.Taints},
		Status: corev1.NodeStatus{
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: a.Address.String()}},
			// Without this condition it would lose the taint that keeps pods away until its agent runs.
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionFalse, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
				Reason: "KubeletNotReady", Message: "the machine has joined, and its agent has yet to report",
			}},
		},
	}, metav1.CreateOptions{})
}
