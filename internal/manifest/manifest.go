// Package manifest finds the pods and pod templates in a file of Kubernetes objects.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	strictjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/plaintext"
	"github.com/coracle/coracle/internal/suggest"
	"github.com/coracle/coracle/internal/textfile"
)

// Workload is a pod, or the pod that an object's template makes.
type Workload struct {
	Kind, Name string
	// Pod has the object's namespace, which may be empty.
	Pod *corev1.Pod
	// HasClaimTemplates is true of a StatefulSet that gives each pod claims of its own.
	HasClaimTemplates bool
}

// templatePaths says where each kind keeps its pod.
var templatePaths = map[string]string{
	"Pod": "", "PodTemplate": "template", "CronJob": "spec.jobTemplate.spec.template",
	"Deployment": "spec.template", "ReplicaSet": "spec.template", "ReplicationController": "spec.template",
	"StatefulSet": "spec.template", "DaemonSet": "spec.template", "Job": "spec.template", "DeploymentConfig": "spec.template",
}

// Workloads reads YAML or JSON, and passes over the objects that have no pod. An error names the line.
func Workloads(text []byte) (found []Workload, err error) {
	documents, err := textfile.Documents(text)
	if err != nil {
		return nil, err
	}
	var objects []*yaml.Node
	for _, document := range documents {
		objects = append(objects, document.Content[0])
	}
	var others []string
	for len(objects) > 0 {
		object, kind := objects[0], scalar(objects[0], "kind")
		objects = objects[1:]
		_, hasPod := templatePaths[kind]
		switch items := child(object, "items"); {
		case kind == "":
			return nil, fmt.Errorf("line %d: this is not a Kubernetes object, because it has no kind", object.Line)
		case strings.HasSuffix(kind, "List") && items != nil:
			objects = slices.Concat(items.Content, objects)
		case hasPod:
			workload, err := read(kind, object)
			if err != nil {
				return nil, err
			}
			found = append(found, workload)
		default:
			others = append(others, kind+suggestKind(kind))
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("it has no pod or pod template; it has %s", cmp.Or(plaintext.Some(others), "no objects"))
	}
	return found, nil
}

func suggestKind(kind string) string {
	if nearest := suggest.Nearest(kind, slices.Sorted(maps.Keys(templatePaths))); nearest != "" {
		return fmt.Sprintf(" (did you mean %s?)", nearest)
	}
	return ""
}

func read(kind string, object *yaml.Node) (Workload, error) {
	w := Workload{Kind: kind, Name: cmp.Or(scalar(object, "metadata.name"), scalar(object, "metadata.generateName"), "unnamed")}
	w.HasClaimTemplates = child(object, "spec.volumeClaimTemplates[0]") != nil
	// The whole object is checked if its type is known, since a misplaced line may have fallen outside the template.
	if whole, err := scheme.Scheme.New(schema.FromAPIVersionAndKind(scalar(object, "apiVersion"), kind)); err == nil {
		if err := decode(object, whole); err != nil {
			return w, err
		}
	}
	template := child(object, templatePaths[kind])
	if template == nil {
		return w, fmt.Errorf("line %d: %s %s has no %s", object.Line, kind, w.Name, templatePaths[kind])
	}
	var pod corev1.Pod
	if err := decode(template, &pod); err != nil {
		return w, err
	}
	w.Pod = &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: w.Name, Namespace: scalar(object, "metadata.namespace"), Labels: pod.Labels, Annotations: pod.Annotations},
		Spec:       pod.Spec,
	}
	defaulted := w.Pod.Spec.DeepCopy()
	podspec.Default(defaulted)
	if faults := check.Run(func(at check.At) { podspec.Validate(at.Child("spec"), defaulted, "") }); len(faults) > 0 {
		return w, fmt.Errorf("line %d: %w", lineOf(template, faults[0].Field), faults[0])
	}
	return w, nil
}

// decode reads a node as kubectl would, and refuses fields that the type does not have.
func decode(node *yaml.Node, into any) error {
	if err := checkQuantities(node); err != nil {
		return err
	}
	text, err := textfile.JSON(node)
	if err == nil {
		err = checkExponents(text, into)
	}
	var unknown []error
	if err == nil {
		unknown, err = strictjson.UnmarshalStrict(text, into)
	}
	var misplaced strictjson.FieldError
	switch mistyped := wrongType().FindStringSubmatch(fmt.Sprint(err)); {
	case mistyped != nil:
		return fmt.Errorf("line %d: %s cannot be %s; check its value and its indentation", lineOf(node, mistyped[2]), mistyped[2], jsonTypes[mistyped[1]])
	case err != nil:
		return fmt.Errorf("line %d: %w", node.Line, err)
	case len(unknown) > 0 && errors.As(unknown[0], &misplaced):
		return fmt.Errorf("line %d: %w; check its spelling and its indentation", lineOf(node, misplaced.FieldPath()), misplaced)
	}
	return nil
}

// wrongType reads the decoder's message, because it does not export the error's type.
var wrongType = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`cannot unmarshal (\w+).* into Go struct field \w*\.(\S+) of type`)
})

var jsonTypes = map[string]string{"object": "a mapping", "array": "a list", "string": "text", "number": "that number", "bool": "true or false"}
