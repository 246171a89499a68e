package volume

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
)

// file is one file of a volume that is written from API objects.
type file struct {
	data []byte
	mode fs.FileMode
	// owner is nil for root.
	owner *int64
}

// payload is such a volume's content, by path.
type payload map[string]file

// projection collects a payload.
type projection struct {
	files       payload
	defaultMode *int32
}

func (p projection) add(path string, data []byte, mode *int32) {
	p.files[path] = file{data: data, mode: fs.FileMode(ptr.Deref(cmp.Or(mode, p.defaultMode), 0o644)) & fs.ModePerm}
}

// asProjected treats the three simple kinds as a projected volume with one source.
func asProjected(volume *v1.Volume) *v1.ProjectedVolumeSource {
	one := func(mode *int32, source v1.VolumeProjection) *v1.ProjectedVolumeSource {
		return &v1.ProjectedVolumeSource{DefaultMode: mode, Sources: []v1.VolumeProjection{source}}
	}
	if from := volume.ConfigMap; from != nil {
		return one(from.DefaultMode, v1.VolumeProjection{ConfigMap: &v1.ConfigMapProjection{
			LocalObjectReference: from.LocalObjectReference, Items: from.Items, Optional: from.Optional,
		}})
	}
	if from := volume.Secret; from != nil {
		return one(from.DefaultMode, v1.VolumeProjection{Secret: &v1.SecretProjection{
			LocalObjectReference: v1.LocalObjectReference{Name: from.SecretName}, Items: from.Items, Optional: from.Optional,
		}})
	}
	if from := volume.DownwardAPI; from != nil {
		return one(from.DefaultMode, v1.VolumeProjection{DownwardAPI: &v1.DownwardAPIProjection{Items: from.Items}})
	}
	return volume.Projected
}

func (s *setup) project(ctx context.Context, volume *v1.Volume) (location, error) {
	source := asProjected(volume)
	into := projection{files: payload{}, defaultMode: source.DefaultMode}
	for i := range source.Sources {
		if err := s.collect(ctx, into, &source.Sources[i]); err != nil {
			return location{}, err
		}
	}
	dir := s.inMemory(s.Pod.UID, volumesDir, volume.Name)
	if volume.ConfigMap != nil {
		dir = s.onDisk(s.Pod.UID, volumesDir, volume.Name)
	}
	if err := s.makeShared(dir); err != nil {
		return location{}, err
	}
	s.publishing.Lock()
	defer s.publishing.Unlock()
	return location{path: dir, readOnly: true, published: true}, publish(dir, into.files, s.Pod)
}

func (s *setup) collect(ctx context.Context, into projection, source *v1.VolumeProjection) error {
	switch {
	case source.ConfigMap != nil:
		configMap, err := s.sources.ConfigMap(ctx, source.ConfigMap.Name)
		if err != nil {
			return unlessOptional(err, source.ConfigMap.Optional)
		}
		data := map[string][]byte{}
		maps.Copy(data, configMap.BinaryData)
		for key, value := range configMap.Data {
			data[key] = []byte(value)
		}
		return into.addKeys(data, source.ConfigMap.Items, source.ConfigMap.Optional, "configmap references non-existent config key")
	case source.Secret != nil:
		secret, err := s.sources.Secret(ctx, source.Secret.Name)
		if err != nil {
			return unlessOptional(err, source.Secret.Optional)
		}
		return into.addKeys(secret.Data, source.Secret.Items, source.Secret.Optional, "references non-existent secret key")
	case source.DownwardAPI != nil:
		return s.addFields(into, source.DownwardAPI.Items)
	case source.ServiceAccountToken != nil:
		return s.addToken(ctx, into, source.ServiceAccountToken)
	}
	return nil
}

func unlessOptional(err error, optional *bool) error {
	if apierrors.IsNotFound(err) && ptr.Deref(optional, false) {
		return nil
	}
	return err
}

// addKeys adds the listed items, or every key if none is listed.
func (p projection) addKeys(data map[string][]byte, items []v1.KeyToPath, optional *bool, missing string) error {
	if len(items) == 0 {
		for key, value := range data {
			p.add(key, value, nil)
		}
	}
	for _, item := range items {
		if value, found := data[item.Key]; found {
			p.add(item.Path, value, item.Mode)
		} else if !ptr.Deref(optional, false) {
			return fmt.Errorf("%s: %s", missing, item.Key)
		}
	}
	return nil
}

func (s *setup) addFields(into projection, items []v1.DownwardAPIVolumeFile) (err error) {
	for _, item := range items {
		var value string
		if item.FieldRef != nil {
			value, err = s.Field(item.FieldRef.FieldPath)
		} else if item.ResourceFieldRef != nil {
			value, err = s.Resource(item.ResourceFieldRef, "")
		}
		if err != nil {
			return err
		}
		into.add(item.Path, []byte(value), item.Mode)
	}
	return nil
}
