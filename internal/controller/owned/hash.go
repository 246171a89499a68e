package owned

import (
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation"
)

// TemplateHash names a version of a pod template, in upstream's form. Raising
// collisions gives another name when two templates hash alike.
func TemplateHash(template *corev1.PodTemplateSpec, collisions *int32) string {
	// The generated encoder sorts map keys, and has no way to fail.
	data, _ := template.Marshal()
	if collisions != nil && *collisions > 0 {
		data = binary.LittleEndian.AppendUint32(data, uint32(*collisions))
	}
	hash := fnv.New32a()
	hash.Write(data)
	return rand.SafeEncodeString(strconv.FormatUint(uint64(hash.Sum32()), 10))
}

// HashedName joins an owner's name and a hash, cutting the former if the whole would be too long.
func HashedName(owner, hash string) string {
	return owner[:min(len(owner), validation.DNS1123SubdomainMaxLength-len(hash)-1)] + "-" + hash
}

// OlderFirst orders objects by creation, and by name within one second.
func OlderFirst[T metav1.Object](a, b T) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
}
