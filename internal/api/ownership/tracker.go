// Package ownership keeps metadata.managedFields for creations and updates, with
// the result of the library's field manager at a fraction of its cost. That one
// decodes every manager's set, validates and compares both whole objects by their
// schema, and encodes every set again. This one compares Go values along a
// prepared shape, and rewrites only the sets that change.
//
// It declines whatever is out of the ordinary, for the library to handle.
package ownership

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/coracle/coracle/internal/recent"
)

const (
	fieldsType = "FieldsV1"
	// mostManagers is where the library begins to merge the oldest.
	mostManagers = 10
	// parsedBytes is room for the sets of 5,000 leases, which differ in their owners.
	parsedBytes = 1 << 20
)

// Tracker serves one version of a kind, or one of its subresources.
type Tracker struct {
	version, subresource string
	shape                *shape
	empty                *typed.TypedValue
	// unowned are the fields that no manager has.
	unowned *fieldpath.Set
	// parsed has the set for an encoding, or nil for one that the library would not leave as it is.
	parsed recent.Cache[*fieldpath.Set]
}

// NewTracker makes a tracker for objects like model, which it takes over. ignored,
// unless nil, are the fields that writes to this resource or subresource cannot change.
func NewTracker(types managedfields.TypeConverter, model runtime.Object, kind schema.GroupVersionKind, subresource string, ignored *fieldpath.Set) (*Tracker, error) {
	model.GetObjectKind().SetGroupVersionKind(kind)
	empty, err := types.ObjectToTyped(model)
	if err != nil {
		return nil, fmt.Errorf("find the schema of %s: %w", kind.Kind, err)
	}
	unowned := fieldpath.NewSet(fieldpath.MakePathOrDie("apiVersion"), fieldpath.MakePathOrDie("kind"))
	for _, name := range []string{"name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields"} {
		unowned.Insert(fieldpath.MakePathOrDie("metadata", name))
	}
	return &Tracker{
		version: kind.GroupVersion().String(), subresource: subresource, empty: empty, unowned: unowned,
		shape:  newShape(empty.Schema(), empty.TypeRef(), reflect.TypeOf(model), unowned.Union(cmp.Or(ignored, fieldpath.NewSet()))),
		parsed: recent.Cache[*fieldpath.Set]{Limit: parsedBytes},
	}, nil
}

// Update sets obj's managedFields for a write by manager over live, which is an empty
// object for a creation. If it returns false it has changed nothing, and the library must decide.
func (t *Tracker) Update(live, obj metav1.Object, manager string, now time.Time) bool {
	entries := obj.GetManagedFields()
	if t.subresource != "" || entries == nil {
		entries = live.GetManagedFields()
	}
	if len(entries) == 0 && live.GetUID() != "" {
		obj.SetManagedFields(nil) // the client has switched tracking off, now or before
		return true
	}
	if len(entries) >= mostManagers {
		return false
	}
	d := difference{path: make(fieldpath.Path, 0, 8)}
	d.fields(t.shape, reflect.ValueOf(live).Elem(), reflect.ValueOf(obj).Elem())
	if d.irregular {
		return false
	}
	entries, regular := t.reassign(entries, &d, metav1.ManagedFieldsEntry{
		Manager: cmp.Or(manager, "unknown"), Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: t.version,
		Subresource: t.subresource, FieldsType: fieldsType, Time: &metav1.Time{Time: now.Truncate(time.Second)},
	})
	if regular {
		obj.SetManagedFields(entries)
	}
	return regular
}

// reassign gives the written fields to the writer, and takes them and the removed ones from everyone else.
func (t *Tracker) reassign(entries []metav1.ManagedFieldsEntry, d *difference, writer metav1.ManagedFieldsEntry) (result []metav1.ManagedFieldsEntry, regular bool) {
	wrote, known := !d.written.Empty(), false
	add := func(entry metav1.ManagedFieldsEntry, set *fieldpath.Set) bool {
		encoded, err := set.ToJSON()
		if entry.FieldsV1 = new(metav1.FieldsV1); !set.Empty() {
			entry.FieldsV1.SetRawBytes(encoded)
			result = append(result, entry)
		}
		return err == nil
	}
	for i, entry := range entries {
		had := t.parse(entry)
		if had == nil || slices.ContainsFunc(entries[:i], func(other metav1.ManagedFieldsEntry) bool { return sameManager(entry, other) }) {
			return nil, false
		}
		has := without(had, &d.removed)
		if wrote && sameManager(entry, writer) {
			has, entry.Time, known = has.Union(&d.written), writer.Time, true
		} else {
			has = without(has, &d.written)
		}
		if has == had || has.Equals(had) {
			result = append(result, entry)
		} else if !add(entry, has) {
			return nil, false
		}
	}
	if wrote && !known && !add(writer, &d.written) {
		return nil, false
	}
	slices.SortFunc(result, func(a, b metav1.ManagedFieldsEntry) int {
		return cmp.Or(cmp.Compare(a.Operation, b.Operation), cmp.Compare(seconds(a.Time), seconds(b.Time)),
			cmp.Compare(a.Manager, b.Manager), cmp.Compare(a.Subresource, b.Subresource))
	})
	return result, true
}

func without(set, others *fieldpath.Set) *fieldpath.Set {
	if set.Intersection(others).Empty() {
		return set
	}
	return set.Difference(others)
}

func sameManager(a, b metav1.ManagedFieldsEntry) bool {
	return a.Manager == b.Manager && a.Operation == b.Operation && a.Subresource == b.Subresource
}

func seconds(t *metav1.Time) int64 {
	if t == nil {
		return 0
	}
	return t.Unix()
}

// parse returns an entry's set, which must not be changed, or nil if the entry is not as the library would write it.
func (t *Tracker) parse(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	if entry.APIVersion != t.version || entry.FieldsType != fieldsType || entry.FieldsV1 == nil ||
		entry.Operation != metav1.ManagedFieldsOperationUpdate && entry.Operation != metav1.ManagedFieldsOperationApply {
		return nil
	}
	encoded := entry.FieldsV1.GetRawBytes()
	set, found := t.parsed.Get(encoded)
	if !found {
		if set = fieldpath.NewSet(); set.FromJSON(bytes.NewReader(encoded)) != nil || !t.settled(set, encoded) {
			set = nil
		}
		t.parsed.Put(encoded, set)
	}
	return set
}

func (t *Tracker) settled(set *fieldpath.Set, encoded []byte) bool {
	if again, err := set.ToJSON(); err != nil || !bytes.Equal(again, encoded) || set.Empty() || !set.RecursiveDifference(t.unowned).Equals(set) {
		return false
	}
	reconciled, err := typed.ReconcileFieldSetWithSchema(set, t.empty)
	return err == nil && reconciled == nil
}
