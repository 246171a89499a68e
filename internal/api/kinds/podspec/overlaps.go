package podspec

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/api/kinds/table"
)

// volumeFile is a file in a volume, and what provides it.
type volumeFile struct{ path, source string }

func (f volumeFile) String() string {
	if f.source == "" {
		return strconv.Quote(f.path)
	}
	return fmt.Sprintf("%q (%s)", f.path, f.source)
}

// overlapWarnings warns of files in a volume that hide one another.
func overlapWarnings(v *corev1.Volume) []string {
	if v.Projected == nil {
		source, paths := filesOf(v.ConfigMap, v.Secret, v.DownwardAPI)
		return overlaps(fmt.Sprintf("volume %q (%s)", v.Name, source), filesFrom("", paths))
	}
	var warnings []string
	var files []volumeFile
	volume := fmt.Sprintf("volume %q (Projected)", v.Name)
	for _, s := range v.Projected.Sources {
		if s == (corev1.VolumeProjection{}) {
			warnings = append(warnings, volume+" has no sources provided")
		}
		files = append(files, filesFrom(projectedFiles(s))...)
	}
	return append(warnings, overlaps(volume, files)...)
}

func filesOf(config *corev1.ConfigMapVolumeSource, secret *corev1.SecretVolumeSource, downward *corev1.DownwardAPIVolumeSource) (string, []string) {
	keyPath := func(item corev1.KeyToPath) string { return item.Path }
	switch {
	case config != nil:
		return fmt.Sprintf("ConfigMap %q", config.Name), table.Each(config.Items, keyPath)
	case secret != nil:
		return fmt.Sprintf("Secret %q", secret.SecretName), table.Each(secret.Items, keyPath)
	case downward != nil:
		return "DownwardAPI", table.Each(downward.Items, func(item corev1.DownwardAPIVolumeFile) string { return item.Path })
	}
	return "", nil
}

func projectedFiles(s corev1.VolumeProjection) (string, []string) {
	switch {
	case s.ConfigMap != nil:
		return filesOf(&corev1.ConfigMapVolumeSource{LocalObjectReference: s.ConfigMap.LocalObjectReference, Items: s.ConfigMap.Items}, nil, nil)
	case s.Secret != nil:
		return filesOf(nil, &corev1.SecretVolumeSource{SecretName: s.Secret.Name, Items: s.Secret.Items}, nil)
	case s.DownwardAPI != nil:
		return filesOf(nil, nil, &corev1.DownwardAPIVolumeSource{Items: s.DownwardAPI.Items})
	case s.ServiceAccountToken != nil:
		return "ServiceAccountToken", []string{s.ServiceAccountToken.Path}
	}
	return "", nil
}

func filesFrom(source string, paths []string) []volumeFile {
	files := make([]volumeFile, len(paths))
	for i, p := range paths {
		files[i] = volumeFile{strings.TrimRight(p, "/"), source}
	}
	return files
}

// overlaps compares every pair, so it looks no further than a number of files that no real volume reaches.
func overlaps(volume string, files []volumeFile) []string {
	const mostFiles, mostWarnings = 1000, 100
	within := func(inner, outer string) bool {
		rest, ok := strings.CutPrefix(inner, outer)
		return ok && (rest == "" || rest[0] == '/')
	}
	var warnings []string
	for i, file := range files[:min(len(files), mostFiles)] {
		for _, earlier := range files[:i] {
			if len(warnings) < mostWarnings && (within(file.path, earlier.path) || within(earlier.path, file.path)) {
				warnings = append(warnings, fmt.Sprintf("%s: overlapping paths: %s with %s", volume, file, earlier))
			}
		}
	}
	return warnings
}
