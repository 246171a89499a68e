package cli

import (
	"fmt"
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
		key, value, _ := strings.Cut(pair, "=")
		taints = append(taints, spec.Taint{Key: key, Value: value, Effect: effect})
		all, last := label.Taints(taints), len(taints)-1
		if err := label.CheckTaint(all[last], all[:last]); err != nil {
			return nil, fmt.Errorf("--taint %q, as KEY[=VALUE]:EFFECT: %w", flag, err)
		}
	}
	return taints, nil
}
