package coracletest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/coracle/coracle/internal/explain"
	"github.com/coracle/coracle/internal/view"
)

const (
	maxExplanations = 10
	explainPatience = time.Minute
)

// report gathers the explanations for a failed test.
type report struct {
	view   *view.View
	client dynamic.Interface
	text   strings.Builder
	// shown has the objects that the text explains, by themselves or as another's cause.
	shown map[[3]string]bool
	gaps  []string
	count int
}

// explainUnready is what `coracle why` says of each object that is not as it should be.
func (c *Cluster) explainUnready() string {
	ctx, cancel := context.WithTimeout(quietly(context.Background()), explainPatience)
	defer cancel()
	cluster, err := view.Connect(ctx, c.plane.Config)
	r := &report{shown: map[[3]string]bool{}}
	if err == nil {
		r.view = cluster.View(ctx)
		r.client, err = dynamic.NewForConfig(c.plane.Config)
	}
	if err != nil {
		return fmt.Sprintf("coracletest: cannot say what is not ready: %v", err)
	}
	// Owners come before what they own, since their explanations lead there.
	for _, resource := range append(r.customResources(), builtInResources()...) {
		for _, o := range r.list(resource) {
			if r.count == maxExplanations || ctx.Err() != nil {
				return "coracletest: the test failed. These are not ready, and there may be more:\n" + r.text.String()
			}
			r.consider(resource, o)
		}
	}
	if r.text.Len() == 0 {
		return "coracletest: the test failed, and everything in the cluster is ready."
	}
	return "coracletest: the test failed. These are not ready:\n" + r.text.String()
}

func builtInResources() (resources []schema.GroupVersionResource) {
	for _, name := range []string{
		"nodes.v1.", "deployments.v1.apps", "statefulsets.v1.apps", "daemonsets.v1.apps", "cronjobs.v1.batch", "jobs.v1.batch",
		"replicasets.v1.apps", "replicationcontrollers.v1.", "pods.v1.", "persistentvolumeclaims.v1.", "services.v1.",
		"horizontalpodautoscalers.v2.autoscaling", "poddisruptionbudgets.v1.policy", "namespaces.v1.",
	} {
		resource, _ := schema.ParseResourceArg(name)
		resources = append(resources, *resource)
	}
	return resources
}

// customResources are at their stored versions, which need no webhook of the test that has ended.
func (r *report) customResources() (resources []schema.GroupVersionResource) {
	for _, definition := range r.list(resourceOf(definitionKind)) {
		plural, group, _ := strings.Cut(definition.GetName(), ".")
		if stored, _, _ := unstructured.NestedStringSlice(definition.Object, "status", "storedVersions"); len(stored) > 0 {
			resources = append(resources, schema.GroupVersionResource{Group: group, Version: stored[len(stored)-1], Resource: plural})
		}
	}
	return resources
}

func (r *report) list(resource schema.GroupVersionResource) []unstructured.Unstructured {
	list, err := r.client.Resource(resource).List(r.view.Context, metav1.ListOptions{})
	if err != nil {
		fmt.Fprintf(&r.text, "\nCould not list %s: %v\n", resource.GroupResource(), err)
		return nil
	}
	return list.Items
}

func (r *report) consider(resource schema.GroupVersionResource, o unstructured.Unstructured) {
	custom := strings.Contains(resource.Group, ".")
	if r.shown[[3]string{o.GetKind(), o.GetNamespace(), o.GetName()}] || custom && !saysUnready(o) {
		return
	}
	e, err := explain.Why(r.view, resource.GroupResource().String(), o.GetNamespace(), o.GetName())
	if err != nil {
		fmt.Fprintf(&r.text, "\nCould not explain %s %s: %v\n", o.GetKind(), o.GetName(), err)
		r.count++
		return
	} else if e.Cause == explain.Healthy || e.Cause == explain.Completed {
		return
	}
	r.count++
	fmt.Fprintf(&r.text, "\n$ why %s/%s", strings.ToLower(o.GetKind()), o.GetName())
	if o.GetNamespace() != "" {
		fmt.Fprintf(&r.text, " -n %s", o.GetNamespace())
	}
	fmt.Fprintln(&r.text)
	// Each explanation has all of the view's gaps so far.
	e.Gaps = slices.DeleteFunc(e.Gaps, func(gap string) bool { return slices.Contains(r.gaps, gap) })
	r.gaps = append(r.gaps, e.Gaps...)
	e.Print(&r.text)
	for ; e != nil; e = e.Because {
		r.shown[[3]string{e.Kind, e.Namespace, e.Name}] = true
	}
}

// saysUnready goes by the conventions, which is all that is known of a custom resource.
func saysUnready(o unstructured.Unstructured) bool {
	conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions") // a kind may shape its status otherwise
	return o.GetDeletionTimestamp() != nil || slices.ContainsFunc(conditions, func(condition any) bool {
		fields, _ := condition.(map[string]any)
		return (fields["type"] == "Ready" || fields["type"] == "Available") && fields["status"] != "True"
	})
}
