package kind

import (
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestEachWriteRenewsTheLifetime(t *testing.T) {
	k := &Of[*corev1.Event]{Version: corev1.SchemeGroupVersion, Resource: "events", Lifetime: time.Hour}
	store := k.newRegistry(runtime.NewScheme(), strategy[*corev1.Event]{kind: k})
	for _, update := range []bool{false, true} {
		if seconds, err := store.TTLFunc(&corev1.Event{}, 5, update); seconds != 3600 || err != nil {
			t.Errorf("update=%v: the lifetime is %d s, error %v; want 3600", update, seconds, err)
		}
	}
}

func TestADisabledPathMustExist(t *testing.T) {
	for path, exists := range map[string]bool{
		"spec.volumes.secret.items.path": true, // through two lists, a pointer and an inlined struct
		"spec.restartPolicy!=Always":     true,
		"spec.volumes.secrets":           false,
		"spec.nodeName.first":            false,
	} {
		if _, err := newFieldTree(reflect.TypeFor[*corev1.Pod](), []string{path}); (err == nil) != exists {
			t.Errorf("%s: error %v; want exists=%v", path, err, exists)
		}
	}
}
