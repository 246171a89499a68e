// Package alike lets cached pods share the memory of whatever they have in common.
// Replicas differ in little but their names, addresses and times.
package alike

import (
	"bytes"
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/recent"
)

// modelBytes is room for some hundred workloads that are changing at once.
const modelBytes = 16 << 10

// Pods remembers one pod of each workload at each stage of its life.
type Pods struct{ models recent.Cache[*corev1.Pod] }

// NewPods remembers none yet.
func NewPods() *Pods { return &Pods{models: recent.Cache[*corev1.Pod]{Limit: modelBytes}} }

// Share points a new pod at the equal parts of an earlier one. Its value stays the same.
// From then on, only the fields of the Pod struct itself may be assigned to.
func (p *Pods) Share(pod *corev1.Pod) {
	key := append(make([]byte, 0, 128), byte(len(pod.Status.Conditions)))
	key = append(append(append(key, pod.Status.Phase...), pod.Namespace...), pod.GenerateName...)
	if model, found := p.models.Get(key); found {
		share(reflect.ValueOf(pod).Elem(), reflect.ValueOf(model).Elem())
	} else {
		p.models.Put(key, new(*pod))
	}
}

// share says whether v equals model, having replaced each of its parts that does.
func share(v, model reflect.Value) (equal bool) {
	if !v.CanSet() {
		return v.Comparable() && v.Equal(model)
	}
	switch v.Kind() {
	case reflect.Struct:
		equal = true
		for i := range v.NumField() {
			equal = share(v.Field(i), model.Field(i)) && equal
		}
		return equal
	case reflect.Pointer, reflect.Slice, reflect.Map:
		if v.IsNil() || model.IsNil() {
			return v.IsNil() == model.IsNil()
		}
		equal = shareContents(v, model)
	case reflect.String:
		equal = v.String() == model.String()
	default:
		return v.Comparable() && v.Equal(model)
	}
	if equal {
		if v.Set(model); v.Kind() == reflect.Slice {
			v.SetCap(v.Len()) // so that no append writes into shared memory
		}
	}
	return equal
}

func shareContents(v, model reflect.Value) bool {
	switch v.Kind() {
	case reflect.Pointer:
		return share(v.Elem(), model.Elem())
	case reflect.Map:
		switch m := v.Interface().(type) {
		case map[string]string:
			return maps.Equal(m, model.Interface().(map[string]string))
		case corev1.ResourceList:
			return maps.Equal(m, model.Interface().(corev1.ResourceList))
		}
		return false
	}
	if v.Type().Elem().Kind() == reflect.Uint8 {
		return bytes.Equal(v.Bytes(), model.Bytes())
	}
	equal := v.Len() == model.Len()
	for i := range min(v.Len(), model.Len()) {
		equal = share(v.Index(i), model.Index(i)) && equal
	}
	return equal
}
