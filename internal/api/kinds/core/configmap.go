package core

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func configMaps() kind.Kind {
	return &kind.Of[*corev1.ConfigMap]{
		Version:    corev1.SchemeGroupVersion,
		Resource:   "configmaps",
		ShortNames: []string{"cm"},
		Validate:   validateConfigMap,
		ValidateUpdate: func(at check.At, c, old *corev1.ConfigMap) {
			if sealed(at, c.Immutable, old.Immutable) {
				at.Child("data").Frozen(c.Data, old.Data, sealedMessage)
				at.Child("binaryData").Frozen(c.BinaryData, old.BinaryData, sealedMessage)
			}
		},
		Columns: []table.Column{table.Name, table.Text("Data"), table.Age},
		Row: func(c *corev1.ConfigMap) []any {
			return []any{c.Name, len(c.Data) + len(c.BinaryData), c.CreationTimestamp}
		},
	}
}

func validateConfigMap(at check.At, c *corev1.ConfigMap) {
	size := validateEntries(at.Child("data"), c.Data) + validateEntries(at.Child("binaryData"), c.BinaryData)
	for _, key := range check.Sorted(c.Data) {
		if _, both := c.BinaryData[key]; both {
			at.Child("data").Key(key).Invalid(key, "duplicate of key present in binaryData")
		}
	}
	at.Child("").MaxBytes(size, corev1.MaxSecretSize)
}

// validateEntries checks the keys of a ConfigMap or Secret, and returns the size of the values.
func validateEntries[V string | []byte](at check.At, entries map[string]V) (size int) {
	for _, key := range check.Sorted(entries) {
		at.Key(key).Is(key, validation.IsConfigMapKey)
		size += len(entries[key])
	}
	return size
}

const sealedMessage = "field is immutable when `immutable` is set"

// sealed says whether the old object was immutable, which cannot be undone.
func sealed(at check.At, immutable, was *bool) bool {
	if !ptr.Deref(was, false) {
		return false
	}
	at.Child("immutable").Frozen(immutable, was, sealedMessage)
	return true
}
