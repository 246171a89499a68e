package integration

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func ownerRefs(owners ...*unstructured.Unstructured) string {
	var refs []string
	for _, o := range owners {
		refs = append(refs, fmt.Sprintf("{apiVersion: %s, kind: %s, name: %s, uid: %q, blockOwnerDeletion: true}", o.GetAPIVersion(), o.GetKind(), o.GetName(), o.GetUID()))
	}
	return "ownerReferences: [" + strings.Join(refs, ", ") + "]"
}

func ownedBy(owners ...*unstructured.Unstructured) string {
	return "metadata: {" + ownerRefs(owners...) + "}"
}

func (u *apiUser) cascade(id string, policy metav1.DeletionPropagation) {
	u.t.Helper()
	client, obj := u.parse(id, "")
	check(u.t, client.Delete(u.t.Context(), obj.GetName(), metav1.DeleteOptions{PropagationPolicy: &policy}))
}

const unheld = "metadata: {finalizers: null}"

// Each chain runs through a custom resource, and a built-in kind that had no object before.
func TestGarbageIsCollectedInEachMode(t *testing.T) {
	admin := newAdmin(t)
	admin.create(boats, boatDefinition("", boatVersion("v1", true, "oars")))
	chain := func(name, leafFinalizers string) (root, middle, leaf string) {
		root, middle, leaf = "example.com/v1 Boat "+name, "v1 LimitRange "+name, "example.com/v1 Boat "+name+"-tender"
		owner := admin.create(middle, ownedBy(admin.create(root, "")))
		admin.create(leaf, "metadata: {"+leafFinalizers+ownerRefs(owner)+"}")
		return root, middle, leaf
	}

	root, middle, leaf := chain("orphan", "")
	admin.cascade(root, metav1.DeletePropagationOrphan)
	admin.awaitGone(root)
	admin.want(must(admin.get(middle))(t), "{.metadata.ownerReferences}", "")
	orphaned := leaf

	root, _, leaf = chain("background", "")
	admin.cascade(root, metav1.DeletePropagationBackground)
	admin.awaitGone(leaf)

	root, middle, leaf = chain("foreground", keepPods)
	admin.cascade(root, metav1.DeletePropagationForeground)
	admin.await(leaf, "{.metadata.deletionGracePeriodSeconds}", "0")
	for _, waiting := range []string{root, middle} {
		admin.want(must(admin.get(waiting))(t), "{.metadata.finalizers[*]}", metav1.FinalizerDeleteDependents)
	}
	must(admin.patch(leaf, unheld))(t)
	admin.awaitGone(root)

	admin.create("v1 Secret papers", ownedBy(must(admin.get(orphaned))(t)))
	check(t, admin.delete(boats))
	admin.awaitGone("v1 Secret papers")
}

func TestOnlyObjectsWithNoOwnerLeftAreCollected(t *testing.T) {
	admin := newAdmin(t)
	a, b := admin.create("v1 ConfigMap a", ""), admin.create("v1 ConfigMap b", "")
	unserved, namesake := a.DeepCopy(), a.DeepCopy()
	unserved.SetAPIVersion("unknown.example.com/v1")
	unserved.SetUID("unserved")
	namesake.SetUID("an-earlier-one")
	const wide = "rbac.authorization.k8s.io/v1 ClusterRole wide"
	admin.create(wide, ownedBy(a))
	admin.create("v1 Secret unserved", ownedBy(unserved))
	admin.create("v1 Secret shared", ownedBy(a, b))
	admin.create("v1 Secret stale", ownedBy(namesake))
	admin.awaitGone("v1 Secret stale")

	check(t, admin.delete("v1 ConfigMap a"))
	admin.await("v1 Secret shared", "{.metadata.ownerReferences[*].name}", "b")
	// The collector may not have seen this deletion before it stops.
	check(t, admin.delete("v1 ConfigMap b"))
	admin.cluster.restart(t)
	admin.awaitGone("v1 Secret shared")
	must(admin.get("v1 Secret unserved"))(t)
	must(admin.get(wide))(t)
}

func TestForegroundDeletionBreaksACycle(t *testing.T) {
	admin := newAdmin(t)
	egg := admin.create("v1 ConfigMap egg", "")
	must(admin.patch("v1 ConfigMap egg", ownedBy(admin.create("v1 ConfigMap hen", ownedBy(egg)))))(t)
	admin.cascade("v1 ConfigMap egg", metav1.DeletePropagationForeground)
	admin.awaitGone("v1 ConfigMap egg")
	admin.awaitGone("v1 ConfigMap hen")
}

func TestNamespaceGoesOnceItIsEmpty(t *testing.T) {
	admin := newAdmin(t)
	namespace := "v1 Namespace " + admin.namespace
	const trouble = `{.status.conditions[?(@.status=="True")].message}`
	admin.create(boats, boatDefinition("", boatVersion("v1", true, "oars")))
	admin.create("example.com/v1 Boat held", "metadata: {"+keepPods+"}")
	admin.create("v1 Pod held", "metadata: {"+keepPods+"}, spec: {"+oneContainer+"}")
	admin.create("v1 Service web", "spec: {ports: [{port: 80}]}")
	check(t, admin.delete(namespace))

	const finalizers = " has 1 resource instances Some content in the namespace has finalizers remaining: example.com/keep in 1 resource instances"
	admin.await(namespace, trouble, "Some resources are remaining: pods."+finalizers)
	must(admin.get("v1 Service web"))(t)
	must(admin.patch("v1 Pod held", unheld))(t)
	admin.await(namespace, trouble, "Some resources are remaining: boats.example.com"+finalizers)
	must(admin.patch("example.com/v1 Boat held", unheld))(t)
	admin.awaitGone(namespace)
	_, err := admin.get("v1 Service web")
	wantRefusal(t, err, "not found")
}
