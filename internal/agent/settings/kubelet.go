package settings

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/kubelet/config/v1beta1"
)

const (
	kubeletVersion = "kubelet.config.k8s.io/v1beta1"
	kubeletKind    = "KubeletConfiguration"
)

// readKubelet applies a KubeletConfiguration, and returns the kubelet's settings in it that Coracle does not act on.
func (s *Settings) readKubelet(top []entry) (ignored []string, err error) {
	fields := s.fields()
	for _, e := range top {
		i := slices.IndexFunc(fields, func(f field) bool { return f.key == e.key })
		switch {
		case i >= 0 && isNull(e.value):
		case i >= 0:
			err = assign(fields[i].value, yamlInput{e.value})
		case e.key == "apiVersion":
			err = want(e, kubeletVersion)
		case e.key == "kind":
			err = want(e, kubeletKind)
		case kubeletHas(e.key):
			ignored = append(ignored, e.key)
		default:
			err = unknown(e.key, fields, func(f field) string { return f.key })
		}
		if err != nil {
			return nil, e.fail(err)
		}
	}
	return ignored, nil
}

func want(e entry, value string) error {
	if e.value.Value != value {
		return fmt.Errorf("want %s, not %.60q", value, e.value.Value)
	}
	return nil
}

func kubeletHas(key string) bool {
	for f := range reflect.TypeFor[v1beta1.KubeletConfiguration]().Fields() {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name == key && key != "" {
			return true
		}
	}
	return false
}

// unknown offers the name that was meant, if only its case or format is wrong.
func unknown(key string, fields []field, name func(field) string) error {
	for _, f := range fields {
		if strings.EqualFold(key, f.key) || strings.EqualFold(strings.ReplaceAll(key, "_", "-"), f.argument) {
			return fmt.Errorf("no such setting; write %s", name(f))
		}
	}
	return errors.New("no such setting")
}
