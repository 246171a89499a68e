package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/label"
)

func parseLabels(flags []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, flag := range flags {
		key, value, ok := strings.Cut(flag, "=")
		if !ok {
			return nil, fmt.Errorf("--label takes KEY=VALUE, not %q", flag)
		}
		if err := label.Check(key, value); err != nil {
			return nil, fmt.Errorf("--label %q: %w", flag, err)
		}
		labels[key] = value
	}
	return labels, nil
}

func parseTaints(flags []string) ([]spec.Taint, error) {
	var taints []spec.Taint
	for _, flag := range flags {
		pair, effect, _ := strings.Cut(flag, ":")
		if !slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, effect) {
			return nil, fmt.Errorf("--taint %q must end in :NoSchedule, :PreferNoSchedule or :NoExecute", flag)
		}
		key, value, _ := strings.Cut(pair, "=")
		if err := label.Check(key, value); err != nil {
			return nil, fmt.Errorf("--taint %q: %w", flag, err)
		}
		if slices.ContainsFunc(taints, func(t spec.Taint) bool { return t.Key == key && t.Effect == effect }) {
			return nil, fmt.Errorf("--taint %q: another has the same key and effect", flag)
		}
		taints = append(taints, spec.Taint{Key: key, Value: value, Effect: effect})
	}
	return taints, nil
}
