package integration

import (
	"fmt"
	"math/rand"
	"reflect"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/kube-openapi/pkg/builder3"
	"k8s.io/kube-openapi/pkg/util"
	"sigs.k8s.io/randfill"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/openapi"
	"github.com/coracle/coracle/internal/api/ownership"
)

// TestOwnershipAgreesWithTheLibrary puts random objects through random writes by a few managers.
func TestOwnershipAgreesWithTheLibrary(t *testing.T) {
	t.Parallel()
	schemas := openapi.NewSchemas("test", scheme.Scheme).V3()
	for _, model := range []kind.Object{
		&corev1.Pod{}, &corev1.Binding{}, &corev1.Event{}, &corev1.Node{}, &coordinationv1.Lease{}, &appsv1.ReplicaSet{}, &appsv1.Deployment{},
	} {
		kinds, _, err := scheme.Scheme.ObjectKinds(model)
		check(t, err)
		definitions := must(builder3.BuildOpenAPIDefinitionsForResources(schemas, util.GetCanonicalTypeName(model)))(t)
		types := must(managedfields.NewTypeConverter(definitions, false))(t)
		t.Run(kinds[0].Kind, func(t *testing.T) { compareOwnership(t, types, kinds[0]) })
	}
}

func compareOwnership(t *testing.T, types managedfields.TypeConverter, gvk schema.GroupVersionKind) {
	empty := func() kind.Object { return must(scheme.Scheme.New(gvk))(t).(kind.Object) }
	var trackers []*ownership.Tracker
	var libraries []*managedfields.FieldManager
	for _, route := range [][2]string{{"", "status"}, {"status", "spec"}} {
		ignored := fieldpath.NewSet(fieldpath.MakePathOrDie(route[1]))
		filters := fieldpath.NewExcludeFilterSetMap(map[fieldpath.APIVersion]*fieldpath.Set{fieldpath.APIVersion(gvk.GroupVersion().String()): ignored})
		trackers = append(trackers, must(ownership.NewTracker(types, empty(), gvk, route[0], ignored))(t))
		libraries = append(libraries, must(managedfields.NewDefaultFieldManager(types, scheme.Scheme, scheme.Scheme, scheme.Scheme, gvk, gvk.GroupVersion(), route[0], filters))(t))
	}
	const seeds, writes = 40, 6
	accepted := 0
	for seed := range int64(seeds) {
		random, live := newScrambler(seed), empty()
		for write := range writes {
			obj := live.DeepCopyObject().(kind.Object)
			random.scramble(reflect.ValueOf(obj).Elem())
			obj.SetUID("uid")
			obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
			obj.SetManagedFields(live.GetManagedFields())
			route, manager := min(write, random.Intn(2)), fmt.Sprint("manager", random.Intn(2))

			got := obj.DeepCopyObject().(kind.Object)
			took := trackers[route].Update(live, got, manager, time.Now())
			result, err := libraries[route].Update(live.DeepCopyObject(), obj, manager)
			check(t, err)
			live = result.(kind.Object)
			if want := age(live); took {
				accepted++
				if diff := gocmp.Diff(want, age(got)); diff != "" {
					t.Fatalf("seed %d, write %d (-library +ours):\n%s", seed, write, diff)
				}
			}
		}
	}
	// The rest have a list with a repeated key.
	if accepted < seeds*writes*3/4 {
		t.Errorf("it took only %d of %d writes", accepted, seeds*writes)
	}
}

// age moves an object's entries into the past, so that the next write's time stands out. It returns them as text.
func age(obj kind.Object) (entries []string) {
	for i, entry := range obj.GetManagedFields() {
		fresh := time.Since(entry.Time.Time) < time.Hour
		entries = append(entries, fmt.Sprintln(entry.Manager, entry.Operation, entry.APIVersion, entry.Subresource, entry.FieldsType, fresh, entry.FieldsV1))
		obj.GetManagedFields()[i].Time = new(metav1.Unix(int64(1000+i/2), 0))
	}
	return entries
}

// scrambler changes a few parts of a value, from so few choices that a change is often none.
type scrambler struct {
	*rand.Rand
	*randfill.Filler
}

func newScrambler(seed int64) scrambler {
	return scrambler{rand.New(rand.NewSource(seed)), randfill.NewWithSeed(seed).NilChance(0.5).NumElements(0, 2).Funcs(
		func(s *string, c randfill.Continue) { *s = string(rune('a' + c.Intn(26))) },
		func(n *int32, c randfill.Continue) { *n = c.Int31n(3) },
		func(q *resource.Quantity, c randfill.Continue) {
			*q = resource.MustParse([]string{"1", "1000m", "2"}[c.Intn(3)])
		},
		func(at *metav1.Time, c randfill.Continue) {
			*at = []metav1.Time{{}, metav1.Unix(1, 0), metav1.Unix(1, 5), metav1.Unix(2, 0)}[c.Intn(4)]
		},
		func(v *intstr.IntOrString, c randfill.Continue) { *v = intstr.Parse([]string{"1", "1%"}[c.Intn(2)]) },
		func(*[]metav1.ManagedFieldsEntry, randfill.Continue) {},
	)}
}

func (s scrambler) scramble(v reflect.Value) {
	_, isEntries := v.Interface().([]metav1.ManagedFieldsEntry)
	switch roll := s.Intn(12); {
	case isEntries:
	case v.Kind() == reflect.Struct && !value.TypeReflectEntryOf(v.Type()).CanConvertToUnstructured():
		for i := range v.NumField() {
			s.scramble(v.Field(i))
		}
	case roll == 0:
		s.Fill(v.Addr().Interface())
	case roll == 1 && v.Kind() != reflect.String:
		v.SetZero()
	case v.Kind() == reflect.Pointer && !v.IsNil():
		s.scramble(v.Elem())
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			s.scramble(v.Index(i))
		}
	}
}
