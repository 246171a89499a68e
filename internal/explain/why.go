package explain

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/suggest"
	"github.com/coracle/coracle/internal/view"
)

// subject is a kind that has an explainer of its own.
type subject struct {
	// names are what kubectl takes for the kind, the singular first.
	names   []string
	explain func(v *view.View, namespace, name string) (*Explanation, error)
}

func subjects() []subject {
	return []subject{
		namespaced(explainPod, "po"),
		clusterWide(explainNode, "no"),
		namespaced(explainService, "svc"),
		namespaced(explainAutoscaler, "hpa"),
		namespaced(explainBudget, "pdb"),
		namespaced(explainClaim, "pvc"),
		namespaced(explainDeployment, "deploy"),
		namespaced(explainReplicaSet, "rs"),
		namespaced(explainReplicationController, "rc"),
		namespaced(explainDaemonSet, "ds"),
		namespaced(explainStatefulSet, "sts"),
		namespaced(explainJob),
		namespaced(explainCronJob, "cj"),
		deploymentConfigs(),
		clusterWide(explainNamespace, "ns"),
	}
}

// Kinds lists the kinds that have an explainer of their own.
func Kinds() (kinds []string) {
	for _, s := range subjects() {
		kinds = append(kinds, s.names[0])
	}
	return kinds
}

// Why explains an object. kind is anything that kubectl takes.
func Why(v *view.View, kind, namespace, name string) (e *Explanation, err error) {
	// No explanation depends on the version in RESOURCE.VERSION.GROUP.
	kind = regexp.MustCompile(`^([^.]+)\.v\d+((alpha|beta)\d+)?(\.|$)`).ReplaceAllString(kind, "$1$4")
	bare, group, _ := strings.Cut(strings.ToLower(kind), ".")
	all := subjects()
	i := slices.IndexFunc(all, func(s subject) bool { return slices.Contains(s.names, bare) })
	if i >= 0 && slices.Contains([]string{"", "apps", "apps.openshift.io", "batch", "policy", "autoscaling"}, group) {
		e, err = all[i].explain(v, namespace, name)
	} else {
		e, err = explainOther(v, kind, namespace, name)
	}
	if err != nil {
		return nil, err
	}
	e.Gaps = v.Gaps()
	return e, nil
}

// explainer fills in the explanation of an object that exists.
type explainer[T view.Object] func(v *view.View, object T, e *Explanation)

// about explains an object with its kind's explainer. That is also how one explanation leads to the next.
func about[T view.Object](v *view.View, object T, explain explainer[T]) *Explanation {
	e := &Explanation{Kind: view.KindOf[T](), Namespace: object.GetNamespace(), Name: object.GetName()}
	explain(v, object, e)
	return e
}

func namespaced[T view.Object](explain explainer[T], shortNames ...string) subject {
	singular := strings.ToLower(view.KindOf[T]())
	return subject{
		names: append([]string{singular, singular + "s"}, shortNames...),
		explain: func(v *view.View, namespace, name string) (*Explanation, error) {
			object, err := view.Get[T](v, namespace, name)
			if apierrors.IsNotFound(err) {
				return explainMissing[T](v, namespace, name)
			} else if err != nil {
				return nil, err
			}
			return about(v, object, explain), nil
		},
	}
}

func clusterWide[T view.Object](explain explainer[T], shortNames ...string) subject {
	s := namespaced(explain, shortNames...)
	inNamespace := s.explain
	s.explain = func(v *view.View, _, name string) (*Explanation, error) { return inNamespace(v, "", name) }
	return s
}

// explainMissing looks for what the user meant: the name in another namespace, or the nearest in this one.
func explainMissing[T view.Object](v *view.View, namespace, name string) (*Explanation, error) {
	kind := strings.ToLower(view.KindOf[T]())
	if kind == "pod" {
		if gone := explainGone(v, namespace, name); gone != nil {
			return gone, nil
		}
	}
	neighbours, _ := view.List[T](v, namespace)
	hint := suggest.Hint(name, view.Names(neighbours))
	if namespace == "" {
		return nil, fmt.Errorf("there is no %s %q%s", kind, name, hint)
	}
	if elsewhere, _ := view.Where[T](v, "", field(metav1.ObjectNameField, name)); len(elsewhere) > 0 {
		hint = "; there is one with: -n " + elsewhere[0].GetNamespace()
	} else if _, err := view.Get[*corev1.Namespace](v, "", namespace); apierrors.IsNotFound(err) {
		namespaces, _ := view.List[*corev1.Namespace](v, "")
		return nil, fmt.Errorf("there is no namespace %q%s", namespace, suggest.Hint(namespace, view.Names(namespaces)))
	}
	return nil, fmt.Errorf("there is no %s %q in namespace %s%s", kind, name, namespace, hint)
}
