package admit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/storage/names"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/podrefs"
	"github.com/coracle/coracle/internal/token"
)

const (
	defaultAccount    = "default"
	tokenVolumePrefix = "kube-api-access-"
	tokenMountPath    = "/var/run/secrets/kubernetes.io/serviceaccount"
)

type accounts struct {
	lister corelisters.ServiceAccountLister
	client kubernetes.Interface
}

// serviceAccount gives a pod its account's token and pull secrets.
func serviceAccount(client kubernetes.Interface, factory informers.SharedInformerFactory) plugin {
	a := accounts{factory.Core().V1().ServiceAccounts().Lister(), client}
	return plugin{mutate: []handler{on("", a.equip, admission.Create)}, validate: []handler{on("", a.check, admission.Create)}}
}

func isMirror(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror
}

func (a accounts) equip(ctx context.Context, r request, pod *corev1.Pod) error {
	if isMirror(pod) {
		return nil
	}
	if pod.Spec.ServiceAccountName == "" {
		pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = defaultAccount, defaultAccount
	}
	account, err := a.find(ctx, r.GetNamespace(), pod.Spec.ServiceAccountName)
	if err != nil {
		return err
	}
	if ptr.Deref(pod.Spec.AutomountServiceAccountToken, ptr.Deref(account.AutomountServiceAccountToken, true)) {
		mountToken(&pod.Spec)
	}
	if len(pod.Spec.ImagePullSecrets) == 0 {
		pod.Spec.ImagePullSecrets = slices.Clone(account.ImagePullSecrets)
	}
	return nil
}

func (a accounts) check(ctx context.Context, r request, pod *corev1.Pod) error {
	if !isMirror(pod) {
		if pod.Spec.ServiceAccountName == "" {
			return fmt.Errorf("no service account specified for pod %s/%s", r.GetNamespace(), pod.Name)
		}
		_, err := a.find(ctx, r.GetNamespace(), pod.Spec.ServiceAccountName)
		return err
	}
	if pod.Spec.ServiceAccountName != "" {
		return errors.New("a mirror pod may not reference service accounts")
	}
	if refs := podrefs.Of(pod); len(refs.Secrets)+len(refs.PullSecrets) > 0 {
		return errors.New("a mirror pod may not reference secrets")
	}
	return nil
}

// find waits a little for the default account, which a controller adds to each new namespace.
func (a accounts) find(ctx context.Context, namespace, name string) (account *corev1.ServiceAccount, err error) {
	_ = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, 2*time.Second, true, func(context.Context) (bool, error) {
		if account, err = a.lister.ServiceAccounts(namespace).Get(name); err != nil {
			account, err = a.client.CoreV1().ServiceAccounts(namespace).Get(ctx, name, metav1.GetOptions{})
		}
		return name != defaultAccount || !apierrors.IsNotFound(err), nil
	})
	if apierrors.IsNotFound(err) {
		err = apierrors.NewNotFound(corev1.Resource("serviceaccount"), name) // upstream's singular
	}
	if err != nil {
		return nil, fmt.Errorf("error looking up service account %s/%s: %w", namespace, name, err)
	}
	return account, nil
}

func mountToken(spec *corev1.PodSpec) {
	name := names.SimpleNameGenerator.GenerateName(tokenVolumePrefix)
	existing := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, tokenVolumePrefix) })
	if existing >= 0 {
		name = spec.Volumes[existing].Name
	}
	needed := false
	for container := range podrefs.Containers(spec) {
		if !slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tokenMountPath }) {
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, ReadOnly: true, MountPath: tokenMountPath})
			needed = true
		}
	}
	if needed && existing < 0 {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Projected: tokenVolume()}})
	}
}

func tokenVolume() *corev1.ProjectedVolumeSource {
	return &corev1.ProjectedVolumeSource{DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode), Sources: []corev1.VolumeProjection{
		{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(token.PodSeconds))}},
		{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
			Items:                []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
		}},
		{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
			{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"}},
		}}},
	}}
}
