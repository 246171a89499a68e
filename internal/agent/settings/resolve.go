package settings

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// podAddresses is how many pods a node's address range has room for.
const podAddresses = 253

// Document is one file of settings in a ConfigMap.
type Document struct {
	Namespace, Name, Key string
	Text                 []byte
}

func (d Document) String() string {
	return fmt.Sprintf("ConfigMap %s/%s, key %s", d.Namespace, d.Name, d.Key)
}

// Resolve lays documents over the defaults in order. The warnings name what will have no effect.
func Resolve(machine Machine, documents []Document) (s *Settings, warnings []string, err error) {
	s = Default(machine)
	var names []string
	for _, document := range documents {
		ignored, err := s.read(document)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", document, err)
		}
		if len(ignored) > 0 {
			warnings = append(warnings, fmt.Sprintf("%s: Coracle does not act on %s", document, strings.Join(ignored, ", ")))
		}
		names = append(names, document.String())
	}
	if len(documents) == 0 {
		return s, nil, nil
	}
	if err := s.check(machine); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", strings.Join(names, " and "), err)
	}
	if s.MaxPods > podAddresses {
		warnings = append(warnings, fmt.Sprintf("%s is %d, but a node has addresses for %d pods", s.name(&s.MaxPods), s.MaxPods, podAddresses))
	}
	return s, warnings, nil
}

func (s *Settings) read(document Document) (ignored []string, err error) {
	top, err := readMapping(document.Text)
	if err != nil {
		return nil, err
	}
	if document.Namespace == OpenShiftNamespace {
		return s.readOpenShift(top)
	}
	return s.readKubelet(top)
}

// name gives a setting's name in both formats, since either may have set it.
func (s *Settings) name(setting any) string {
	fields := s.fields()
	f := fields[slices.IndexFunc(fields, func(f field) bool { return f.value == setting })]
	return fmt.Sprintf("%s (%s)", f.key, f.argument)
}

// check returns the first thing that is wrong with the settings as a whole.
func (s *Settings) check(machine Machine) error {
	for _, bound := range []struct {
		setting *int64
		least   int64
	}{
		{&s.MaxPods, 1}, {&s.PodsPerCore, 0}, {&s.PodPidsLimit, -1}, {&s.ImageGCLowThresholdPercent, 0},
		{&s.ContainerLogMaxFiles, 2}, {&s.KubeAPIQPS, 0}, {&s.KubeAPIBurst, 1},
	} {
		if *bound.setting < bound.least {
			return fmt.Errorf("%s must be at least %d, not %d", s.name(bound.setting), bound.least, *bound.setting)
		}
	}
	high, low := &s.ImageGCHighThresholdPercent, &s.ImageGCLowThresholdPercent
	switch {
	case *high > 100:
		return fmt.Errorf("%s must be at most 100, not %d", s.name(high), *high)
	case *low >= *high:
		return fmt.Errorf("%s, which is %d, must be less than %s, which is %d", s.name(low), *low, s.name(high), *high)
	case s.ImageMaximumGCAge > 0 && s.ImageMaximumGCAge <= s.ImageMinimumGCAge:
		return fmt.Errorf("%s must be greater than %s", s.name(&s.ImageMaximumGCAge), s.name(&s.ImageMinimumGCAge))
	case s.ContainerLogMaxSize.Value() < 1<<10:
		return fmt.Errorf("%s must be at least 1Ki", s.name(&s.ContainerLogMaxSize))
	case s.DiskAllowance.Value() < 1<<20:
		return fmt.Errorf("%s must be at least 1Mi", s.name(&s.DiskAllowance))
	case s.ResolvConf != "" && !path.IsAbs(s.ResolvConf):
		return fmt.Errorf("%s must be an absolute path on the node, not %.60q", s.name(&s.ResolvConf), s.ResolvConf)
	}
	return errors.Join(s.checkSoftEviction(), s.checkReservations(machine))
}

func (s *Settings) checkSoftEviction() error {
	for _, signal := range Signals() {
		_, soft := s.EvictionSoft[signal]
		if _, timed := s.EvictionSoftGracePeriod[signal]; soft && !timed {
			return fmt.Errorf("%s sets %s, so %s must too", s.name(&s.EvictionSoft), signal, s.name(&s.EvictionSoftGracePeriod))
		}
	}
	return nil
}

func (s *Settings) checkReservations(machine Machine) error {
	limits := s.Limits(machine)
	var exhausted v1.ResourceName
	switch {
	case limits.MilliCPU <= 0:
		exhausted = v1.ResourceCPU
	case limits.Memory <= 0:
		exhausted = v1.ResourceMemory
	case limits.PIDs <= 0:
		exhausted = resourcePIDs
	case s.reserved(v1.ResourceEphemeralStorage, 0) >= s.DiskAllowance.Value():
		exhausted = v1.ResourceEphemeralStorage
	default:
		return nil
	}
	return fmt.Errorf("%s and %s leave none of the node's %s for pods", s.name(&s.KubeReserved), s.name(&s.SystemReserved), exhausted)
}
