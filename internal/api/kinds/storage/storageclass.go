package storage

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func storageClasses() kind.Kind {
	return &kind.Of[*storagev1.StorageClass]{
		Version:       storagev1.SchemeGroupVersion,
		Resource:      "storageclasses",
		ClusterScoped: true,
		ShortNames:    []string{"sc"},
		Default: func(c *storagev1.StorageClass) {
			kind.FillPointer(&c.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
			kind.FillPointer(&c.VolumeBindingMode, storagev1.VolumeBindingImmediate)
		},
		Validate:       validateStorageClass,
		ValidateUpdate: validateStorageClassUpdate,
		ReturnDeleted:  true,
		Columns: []table.Column{
			table.Name, table.Text("Provisioner"), table.Text("ReclaimPolicy"), table.Text("VolumeBindingMode"),
			table.Text("AllowVolumeExpansion"), table.Age,
		},
		Row: func(c *storagev1.StorageClass) []any {
			name := c.Name
			if c.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
				c.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true" {
				name += " (default)"
			}
			return []any{name, c.Provisioner, *c.ReclaimPolicy, *c.VolumeBindingMode, ptr.Deref(c.AllowVolumeExpansion, false), c.CreationTimestamp}
		},
	}
}

func validateStorageClass(at check.At, c *storagev1.StorageClass) {
	at.Child("provisioner").Needs(c.Provisioner, provisionerName)
	validateParameters(at.Child("parameters"), c.Parameters)
	if *c.ReclaimPolicy != "" {
		check.OneOf(at.Child("reclaimPolicy"), *c.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRetain)
	}
	check.OneOf(at.Child("volumeBindingMode"), *c.VolumeBindingMode, storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer)
	var seen []map[string]sets.Set[string]
	for i, term := range c.AllowedTopologies {
		at := at.Child("allowedTopologies").Index(i).Child("matchLabelExpressions")
		allowed := validateTopologyTerm(at, term)
		if slices.ContainsFunc(seen, func(earlier map[string]sets.Set[string]) bool { return check.Same(earlier, allowed) }) {
			at.Duplicate("")
		}
		seen = append(seen, allowed)
	}
}

// validateTopologyTerm returns the values that the term allows for each key.
func validateTopologyTerm(at check.At, term corev1.TopologySelectorTerm) map[string]sets.Set[string] {
	at.NotEmpty(len(term.MatchLabelExpressions), "")
	allowed := map[string]sets.Set[string]{}
	for i, expression := range term.MatchLabelExpressions {
		at, values := at.Index(i), check.Seen[string]{}
		at.Child("values").NotEmpty(len(expression.Values), "")
		for j, value := range expression.Values {
			values.Unique(at.Child("values").Index(j), value)
		}
		at.Child("key").Is(expression.Key, check.Qualified)
		if _, again := allowed[expression.Key]; again {
			at.Child("key").Duplicate(expression.Key)
		}
		allowed[expression.Key] = sets.New(expression.Values...)
	}
	return allowed
}

func provisionerName(name string) []string { return check.Qualified(strings.ToLower(name)) }

func validateParameters(at check.At, parameters map[string]string) {
	if !at.MaxBytes(len(parameters), 512) {
		return
	}
	size := 0
	for key, value := range parameters {
		if key == "" {
			at.Invalid(key, "field can not be empty.")
		}
		size += len(key) + len(value)
	}
	at.MaxBytes(size, 256<<10)
}

func validateStorageClassUpdate(at check.At, c, old *storagev1.StorageClass) {
	forbidChange(at, "parameters", c.Parameters, old.Parameters)
	forbidChange(at, "provisioner", c.Provisioner, old.Provisioner)
	forbidChange(at, "reclaimPolicy", c.ReclaimPolicy, old.ReclaimPolicy)
	at.Child("volumeBindingMode").Immutable(c.VolumeBindingMode, old.VolumeBindingMode)
}

func forbidChange(at check.At, name string, value, old any) {
	at.Child(name).Frozen(value, old, "updates to "+name+" are forbidden.")
}
