package podspec

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

func (p podRules) validateMounts(list check.At, c *corev1.Container) {
	paths := check.Seen[string]{}
	for i, m := range c.VolumeMounts {
		at := list.Index(i)
		at.Child("name").Present(m.Name)
		if p.volumes[m.Name] == nil {
			at.Child("name").NotFound(m.Name)
		}
		at.Child("mountPath").Present(m.MountPath)
		if paths.Again(m.MountPath) {
			at.Child("mountPath").Invalid(m.MountPath, "must be unique")
		}
		for _, device := range c.VolumeDevices {
			if device.Name == m.Name {
				at.Child("name").Invalid(m.Name, "must not already exist in volumeDevices")
			}
			if device.DevicePath == m.MountPath {
				at.Child("mountPath").Invalid(m.MountPath, "must not already exist as a path in volumeDevices")
			}
		}
		if m.SubPath != "" && m.SubPathExpr != "" {
			at.Child("subPathExpr").Invalid(m.SubPathExpr, "subPathExpr and subPath are mutually exclusive")
		}
		// Upstream names the remaining fields without the mount's index.
		descendingPath(list.Child("subPath"), m.SubPath)
		descendingPath(list.Child("subPathExpr"), m.SubPathExpr)
		validatePropagation(list.Child("mountPropagation"), m.MountPropagation, c)
		validateRecursiveReadOnly(list.Child("recursiveReadOnly"), m)
	}
}

func validatePropagation(at check.At, mode *corev1.MountPropagationMode, c *corev1.Container) {
	check.OptionalOneOf(at, mode, corev1.MountPropagationBidirectional, corev1.MountPropagationHostToContainer, corev1.MountPropagationNone)
	privileged := c.SecurityContext != nil && ptr.Deref(c.SecurityContext.Privileged, false)
	if ptr.Deref(mode, "") == corev1.MountPropagationBidirectional && !privileged {
		at.Forbidden("Bidirectional mount propagation is available only to privileged containers")
	}
}

func validateRecursiveReadOnly(at check.At, m corev1.VolumeMount) {
	mode := ptr.Deref(m.RecursiveReadOnly, corev1.RecursiveReadOnlyDisabled)
	known := check.OneOf(at, mode, corev1.RecursiveReadOnlyDisabled, corev1.RecursiveReadOnlyEnabled, corev1.RecursiveReadOnlyIfPossible)
	if !known || mode == corev1.RecursiveReadOnlyDisabled {
		return
	}
	if !m.ReadOnly {
		at.Forbidden("may only be specified when readOnly is true")
	}
	if ptr.Deref(m.MountPropagation, corev1.MountPropagationNone) != corev1.MountPropagationNone {
		at.Forbidden("may only be specified when mountPropagation is None or not specified")
	}
}

func (p podRules) validateDevices(at check.At, c *corev1.Container) {
	names, paths := check.Seen[string]{}, check.Seen[string]{}
	for i, device := range c.VolumeDevices {
		name, where := at.Index(i).Child("name"), at.Index(i).Child("devicePath")
		name.Present(device.Name)
		if names.Again(device.Name) {
			name.Invalid(device.Name, "must be unique")
		}
		if source := p.volumes[device.Name]; source == nil {
			name.NotFound(device.Name)
		} else if source.PersistentVolumeClaim == nil && source.Ephemeral == nil {
			name.Invalid(device.Name, "can only use volume source type of PersistentVolumeClaim or Ephemeral for block mode")
		}
		where.Present(device.DevicePath)
		if paths.Again(device.DevicePath) {
			where.Invalid(device.DevicePath, "must be unique")
		}
		if hasBackstep(device.DevicePath) {
			where.Invalid(device.DevicePath, "can not contain backsteps ('..')")
		}
		for _, m := range c.VolumeMounts {
			if m.Name == device.Name {
				name.Invalid(device.Name, "must not already exist in volumeMounts")
			}
			if m.MountPath == device.DevicePath {
				where.Invalid(device.DevicePath, "must not already exist as a path in volumeMounts")
			}
		}
	}
}

func hasBackstep(p string) bool { return slices.Contains(strings.Split(p, "/"), "..") }

// NoBacksteps refuses a path with a ".." element.
func NoBacksteps(at check.At, p string) {
	if hasBackstep(p) {
		at.Invalid(p, "must not contain '..'")
	}
}

func descendingPath(at check.At, p string) {
	if path.IsAbs(p) {
		at.Invalid(p, "must be a relative path")
	}
	NoBacksteps(at, p)
}

// filePath checks a file's name in a volume, where names that start with ".." belong to the node.
func filePath(at check.At, p string) {
	descendingPath(at, p)
	if strings.HasPrefix(p, "..") && !strings.HasPrefix(p, "../") {
		at.Invalid(p, "must not start with '..'")
	}
}
