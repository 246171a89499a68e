package podspec

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

// The annotations that once chose seccomp profiles.
const (
	seccompPodAnnotation       = "seccomp.security.alpha.kubernetes.io/pod"
	seccompContainerAnnotation = "container.seccomp.security.alpha.kubernetes.io/"
)

// ValidateAnnotations checks the annotations that have a meaning on pods.
func ValidateAnnotations(at check.At, annotations map[string]string, spec *corev1.PodSpec) {
	for _, key := range check.Sorted(annotations) {
		switch value := annotations[key]; {
		case key == corev1.MirrorPodAnnotationKey && spec.NodeName == "":
			at.Key(key).Invalid(value, "must set spec.nodeName if mirror pod annotation is set")
		case key == corev1.TolerationsAnnotationKey && value != "":
			var tolerations []corev1.Toleration
			if err := json.Unmarshal([]byte(value), &tolerations); err != nil {
				at.Invalid(key, err.Error())
			}
			ValidateTolerations(at.Child(key), tolerations)
		case key == corev1.PodDeletionCost && !isPlainInt32(value):
			at.Key(key).Invalid(value, "must be a 32bit integer")
		case key == seccompPodAnnotation || strings.HasPrefix(key, seccompContainerAnnotation):
			validateSeccompAnnotation(at.Child(key), value)
		case strings.HasPrefix(key, AppArmorAnnotation):
			validateAppArmorAnnotation(at.Key(key), strings.TrimPrefix(key, AppArmorAnnotation), value, spec)
		}
	}
}

func isPlainInt32(s string) bool {
	_, err := strconv.ParseInt(s, 10, 32)
	return err == nil && s[0] != '+' && (s[0] != '0' || s == "0")
}

func validateSeccompAnnotation(at check.At, value string) {
	if profile := seccompProfile(value); profile == nil {
		at.Invalid(value, "must be a valid seccomp profile")
	} else if profile.LocalhostProfile != nil {
		descendingPath(at, *profile.LocalhostProfile)
	}
}

// seccompProfile reads an annotation's value, and returns nil if it names no profile.
func seccompProfile(annotation string) *corev1.SeccompProfile {
	if annotation == "docker/default" {
		annotation = "runtime/default"
	}
	same := appArmorProfile(annotation)
	if same == nil {
		return nil
	}
	return &corev1.SeccompProfile{Type: corev1.SeccompProfileType(same.Type), LocalhostProfile: same.LocalhostProfile}
}

func validateAppArmorAnnotation(at check.At, container, value string, spec *corev1.PodSpec) {
	found := false
	for _, c := range Containers(spec) {
		found = found || c.Name == container
	}
	if !found {
		at.Invalid(container, "container not found")
	}
	if value != "" && appArmorProfile(value) == nil {
		at.Invalidf(value, "invalid AppArmor profile name: %q", value)
	}
}

// ValidateProfilesAgree refuses a seccomp or AppArmor annotation that contradicts the field which replaced it.
func ValidateProfilesAgree(at check.At, annotations map[string]string, spec *corev1.PodSpec) {
	if value, ok := annotations[seccompPodAnnotation]; ok {
		seccompAgrees(at, value, spec.SecurityContext.SeccompProfile)
	}
	for place, c := range Containers(spec) {
		own := ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
		if value, ok := annotations[seccompContainerAnnotation+c.Name]; ok {
			seccompAgrees(place.In(at), value, own.SeccompProfile)
		}
		value, ok := annotations[AppArmorAnnotation+c.Name]
		profile := cmp.Or(own.AppArmorProfile, spec.SecurityContext.AppArmorProfile)
		if !ok || profile == nil || isWindows(spec) {
			continue
		}
		at := place.In(at).Child("securityContext", "appArmorProfile")
		if named := appArmorProfile(value); named == nil || named.Type != profile.Type {
			at.Child("type").Forbidden("apparmor type in annotation and field must match")
		} else if !check.Same(named, profile) {
			at.Child("localhostProfile").Forbidden("apparmor profile in annotation and field must match")
		}
	}
}

func seccompAgrees(at check.At, annotation string, profile *corev1.SeccompProfile) {
	if profile == nil {
		return
	}
	at = at.Child("securityContext", "seccompProfile")
	if named := seccompProfile(annotation); named == nil || named.Type != profile.Type {
		at.Child("type").Forbidden("seccomp type in annotation and field must match")
	} else if !check.Same(named, profile) {
		at.Child("localhostProfile").Forbidden("seccomp profile in annotation and field must match")
	}
}
