package simulated

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/podrefs"
	"github.com/coracle/coracle/internal/quantity"
)

// Label marks a simulated node, with the value "true". It is also the key of their taint.
const Label = "coracle.dev/simulated"

// The pod annotations that say how simulated containers behave. Each applies to
// the pod's main containers, or with ".NAME" appended to that container alone.
const (
	prefix = "simulated.coracle.dev/"
	// StartDelay is how long a container takes to be created.
	StartDelay = prefix + "start-delay"
	// StopDelay is how long it takes to obey its stop signal.
	StopDelay = prefix + "stop-delay"
	// ExitAfter is how long it runs, or "never".
	ExitAfter = prefix + "exit-after"
	// ExitCode is what it then exits with. Alone, it has the container exit at once.
	ExitCode = prefix + "exit-code"
	// Ready is "true", "false", or how long after its start the container becomes ready.
	Ready = prefix + "ready"
	// Live is "false" to fail its liveness probe.
	Live = prefix + "live"
	// CPU and Memory are what it uses.
	CPU    = prefix + "cpu"
	Memory = prefix + "memory"
)

const (
	never = time.Duration(-1)
	// jobTime is how long a Job's container runs unless it is told otherwise.
	jobTime = time.Second
)

// script is how one container behaves.
type script struct {
	startDelay, stopDelay, exitAfter, readyAfter time.Duration

	exitCode        int32
	live            bool
	milliCPU, bytes int64
}

// Usage is what a running container of a simulated pod uses: nothing, unless its annotations say so.
func Usage(pod *v1.Pod, container string) (milliCPU, bytes int64) {
	s, _ := scriptOf(pod, container) // a bad annotation keeps the container from starting
	return s.milliCPU, s.bytes
}

// scriptOf follows the annotations that it can, and names the others in its error.
func scriptOf(pod *v1.Pod, container string) (script, error) {
	s := script{exitAfter: never, live: true}
	named := func(c v1.Container) bool { return c.Name == container }
	main := slices.ContainsFunc(pod.Spec.Containers, named)
	if i := slices.IndexFunc(pod.Spec.InitContainers, named); i >= 0 && !podrefs.IsSidecar(&pod.Spec.InitContainers[i]) {
		s.exitAfter = 0
	} else if owner := metav1.GetControllerOfNoCopy(pod); main && owner != nil && owner.Kind == "Job" {
		s.exitAfter = jobTime
	}
	var errs []error
	settings := map[string]string{} // by annotation, without the container's name
	for key := range pod.Annotations {
		name, ours := strings.CutPrefix(key, prefix)
		name, only, _ := strings.Cut(name, ".")
		switch {
		case !ours:
		case only == container, only == "" && main && settings[prefix+name] == "":
			settings[prefix+name] = key
		case only != "" && !hasContainer(pod, only):
			errs = append(errs, fmt.Errorf("annotation %s: the pod has no container %q", key, only))
		}
	}
	if settings[ExitCode] != "" && s.exitAfter == never {
		s.exitAfter = 0
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if err := s.set(name, strings.TrimSpace(pod.Annotations[settings[name]])); err != nil {
			errs = append(errs, fmt.Errorf("annotation %s: %w", settings[name], err))
		}
	}
	return s, errors.Join(errs...)
}

func hasContainer(pod *v1.Pod, name string) bool {
	named := func(c v1.Container) bool { return c.Name == name }
	return slices.ContainsFunc(pod.Spec.Containers, named) || slices.ContainsFunc(pod.Spec.InitContainers, named) ||
		slices.ContainsFunc(pod.Spec.EphemeralContainers, func(c v1.EphemeralContainer) bool { return c.Name == name })
}

func (s *script) set(name, value string) error {
	switch name {
	case StartDelay:
		return setDuration(&s.startDelay, value, nil)
	case StopDelay:
		return setDuration(&s.stopDelay, value, nil)
	case ExitAfter:
		return setDuration(&s.exitAfter, value, map[string]time.Duration{"never": never})
	case Ready:
		return setDuration(&s.readyAfter, value, map[string]time.Duration{"true": 0, "false": never})
	case Live:
		if s.live = value != "false"; s.live && value != "true" {
			return fmt.Errorf("%q is neither true nor false", value)
		}
	case ExitCode:
		code, err := strconv.ParseUint(value, 10, 8)
		if err != nil {
			return fmt.Errorf("%q is not a number from 0 to 255", value)
		}
		s.exitCode = int32(code)
	case CPU:
		return setQuantity(&s.milliCPU, value, resource.Milli)
	case Memory:
		return setQuantity(&s.bytes, value, 0)
	default:
		return errors.New("it is none of start-delay, stop-delay, exit-after, exit-code, ready, live, cpu and memory")
	}
	return nil
}

func setDuration(to *time.Duration, value string, words map[string]time.Duration) error {
	duration, ok := words[value]
	if !ok {
		var err error
		if duration, err = time.ParseDuration(value); err != nil || duration < 0 {
			return fmt.Errorf("%q is not %s", value, strings.Join(append(slices.Sorted(maps.Keys(words)), "a duration such as 5s"), " or "))
		}
	}
	*to = duration
	return nil
}

func setQuantity(to *int64, value string, scale resource.Scale) error {
	amount, err := quantity.Parse(value)
	*to = amount.ScaledValue(scale)
	return err
}
