package rehearse

import (
	"context"
	"errors"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedapps "k8s.io/client-go/kubernetes/typed/apps/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/kubectl/pkg/drain"
)

// DrainOptions are kubectl drain's flags that bear on the result.
type DrainOptions struct {
	Force, IgnoreDaemonSets, DeleteEmptyDirData, DisableEviction bool
	PodSelector                                                  string
	SkipWaitForDeleteTimeoutSeconds                              int
}

// judge asks kubectl's own filters whether a drain deletes a pod, or refuses because of it.
func (c *cluster) judge(options DrainOptions, pod *corev1.Pod) (deletes bool, refusal error) {
	helper := drain.Helper{
		Ctx: c.Context, Client: onePod{cluster: c, pod: pod},
		Force: options.Force, IgnoreAllDaemonSets: options.IgnoreDaemonSets, DeleteEmptyDirData: options.DeleteEmptyDirData,
		SkipWaitForDeleteTimeoutSeconds: options.SkipWaitForDeleteTimeoutSeconds,
	}
	list, errs := helper.GetPodsForDeletion(pod.Spec.NodeName)
	if len(errs) > 0 {
		return false, errors.New(strings.TrimSuffix(errs[0].Error(), ": "+pod.Namespace+"/"+pod.Name))
	}
	return len(list.Pods()) > 0, nil
}

// onePod answers the two requests that kubectl's filters make, for a node that has a single pod.
type onePod struct {
	kubernetes.Interface
	cluster *cluster
	pod     *corev1.Pod
}

func (c onePod) CoreV1() typedcore.CoreV1Interface { return onePodCore{pod: c.pod} }
func (c onePod) AppsV1() typedapps.AppsV1Interface { return onePodApps{cluster: c.cluster} }

type onePodCore struct {
	typedcore.CoreV1Interface
	pod *corev1.Pod
}

func (c onePodCore) Pods(string) typedcore.PodInterface { return onePodList{pod: c.pod} }

type onePodList struct {
	typedcore.PodInterface
	pod *corev1.Pod
}

func (l onePodList) List(context.Context, metav1.ListOptions) (*corev1.PodList, error) {
	return &corev1.PodList{Items: []corev1.Pod{*l.pod}}, nil
}

type onePodApps struct {
	typedapps.AppsV1Interface
	cluster *cluster
}

func (a onePodApps) DaemonSets(namespace string) typedapps.DaemonSetInterface {
	return knownDaemonSets{cluster: a.cluster, namespace: namespace}
}

type knownDaemonSets struct {
	typedapps.DaemonSetInterface
	cluster   *cluster
	namespace string
}

func (d knownDaemonSets) Get(_ context.Context, name string, _ metav1.GetOptions) (*appsv1.DaemonSet, error) {
	set, exists := d.cluster.owners[ownerKey{"DaemonSet", d.namespace, name}].(*appsv1.DaemonSet)
	if !exists && d.cluster.whole {
		return nil, apierrors.NewNotFound(appsv1.Resource("daemonsets"), name)
	}
	return set, nil
}
