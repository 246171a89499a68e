// Package compatibility is the one table of where Coracle is not Kubernetes.
// It drives the API's warnings and docs/compatibility.md. Each area keeps its
// rows in a file of its own, and is listed in areas.go.
package compatibility

import (
	"reflect"

	osappsv1 "github.com/openshift/api/apps/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

//go:generate go test -run TestPageIsCurrent -update

// area is one section of the page.
type area struct {
	title       string
	inert       []inert
	differences []difference
}

// difference is something that a client can tell from upstream.
type difference struct{ what, why string }

// inert is a kind or a field that is stored, but not acted on.
type inert struct {
	// subject names it on the page.
	subject string
	// effect says what happens instead, as a clause.
	effect string
	// find returns what to call it in a warning, if the object has it.
	find func(runtime.Object) (string, bool)
}

// inertKind warns of every object of type T.
func inertKind[T runtime.Object](effect string) inert {
	name := reflect.TypeFor[T]().Elem().Name()
	return inert{name, effect, func(obj runtime.Object) (string, bool) {
		_, ok := obj.(T)
		return name, ok
	}}
}

// inertField warns of the objects of type T for which set is true.
func inertField[T runtime.Object](path, effect string, set func(T) bool) inert {
	return inert{reflect.TypeFor[T]().Elem().Name() + " `" + path + "`", effect, func(obj runtime.Object) (string, bool) {
		typed, ok := obj.(T)
		return path, ok && set(typed)
	}}
}

// inertPodField warns of the pods, and pod templates, for which set is true. Its path starts below spec.
func inertPodField(path, effect string, set func(*corev1.PodSpec) bool) inert {
	return inert{"Pod `spec." + path + "`", effect, func(obj runtime.Object) (string, bool) {
		prefix, spec := podSpec(obj)
		if spec == nil || !set(spec) {
			return "", false
		}
		return prefix + "." + path, true
	}}
}

func podSpec(obj runtime.Object) (string, *corev1.PodSpec) {
	const inTemplate = "spec.template.spec"
	switch o := obj.(type) {
	case *corev1.Pod:
		return "spec", &o.Spec
	case *corev1.PodTemplate:
		return "template.spec", &o.Template.Spec
	case *corev1.ReplicationController:
		if o.Spec.Template != nil {
			return inTemplate, &o.Spec.Template.Spec
		}
	case *osappsv1.DeploymentConfig:
		if o.Spec.Template != nil {
			return inTemplate, &o.Spec.Template.Spec
		}
	case *appsv1.Deployment:
		return inTemplate, &o.Spec.Template.Spec
	case *appsv1.ReplicaSet:
		return inTemplate, &o.Spec.Template.Spec
	case *appsv1.StatefulSet:
		return inTemplate, &o.Spec.Template.Spec
	case *appsv1.DaemonSet:
		return inTemplate, &o.Spec.Template.Spec
	case *batchv1.Job:
		return inTemplate, &o.Spec.Template.Spec
	case *batchv1.CronJob:
		return "spec.jobTemplate." + inTemplate, &o.Spec.JobTemplate.Spec.Template.Spec
	}
	return "", nil
}

// Warnings names each part of an object that Coracle does not act on.
func Warnings(obj runtime.Object) []string {
	var warnings []string
	for _, area := range areas() {
		for _, row := range area.inert {
			if name, ok := row.find(obj); ok {
				warnings = append(warnings, name+": stored, but Coracle does not act on it: "+row.effect)
			}
		}
	}
	return warnings
}
