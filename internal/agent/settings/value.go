package settings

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

	"github.com/coracle/coracle/internal/quantity"
)

// Amount is a quantity, or a percentage of a capacity.
type Amount struct {
	Quantity resource.Quantity
	Percent  float64
}

// Of is the amount, given the capacity.
func (a Amount) Of(capacity int64) int64 {
	return a.Quantity.Value() + int64(float64(capacity)*a.Percent/100)
}

func (a Amount) String() string {
	if a.Percent > 0 {
		return strconv.FormatFloat(a.Percent, 'f', -1, 64) + "%"
	}
	return a.Quantity.String()
}

// input is a setting's value as it was written, in either format.
type input interface {
	text() (string, error)
	list() ([]string, error)
	pairs() (map[string]string, error)
}

// assign replaces a setting whole, as the kubelet does: a map keeps none of its old entries.
func assign(setting any, in input) (err error) {
	reservable := []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory, v1.ResourceEphemeralStorage, resourcePIDs}
	switch to := setting.(type) {
	case *string:
		*to, err = in.text()
	case *[]string:
		*to, err = in.list()
	case *int64:
		*to, err = one(in, parseInteger)
	case *time.Duration:
		*to, err = one(in, parseDuration)
	case *resource.Quantity:
		*to, err = one(in, quantity.Parse)
	case *v1.ResourceList:
		*to, err = each(in, reservable, quantity.Parse)
	case *map[Signal]Amount:
		*to, err = each(in, Signals(), parseAmount)
	case *map[Signal]time.Duration:
		*to, err = each(in, Signals(), parseDuration)
	}
	return err
}

func one[T any](in input, parse func(string) (T, error)) (value T, err error) {
	text, err := in.text()
	if err != nil {
		return value, err
	}
	return parse(text)
}

func each[K ~string, T any](in input, keys []K, parse func(string) (T, error)) (map[K]T, error) {
	pairs, err := in.pairs()
	values := map[K]T{}
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		if !slices.Contains(keys, K(key)) {
			return nil, fmt.Errorf("%.60q is not one of %v", key, keys)
		}
		if values[K(key)], err = parse(pairs[key]); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
	}
	return values, err
}

func parseInteger(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("%.60s is out of range", text)
	}
	if err != nil {
		return 0, fmt.Errorf("%.60q is not a whole number", text)
	}
	return n, nil
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%.60q is not a duration such as 90s or 5m", text)
	}
	return d, nil
}

func parseAmount(text string) (Amount, error) {
	number, percentage := strings.CutSuffix(text, "%")
	if !percentage {
		q, err := quantity.Parse(text)
		return Amount{Quantity: q}, err
	}
	percent, err := strconv.ParseFloat(number, 64)
	if inRange := percent >= 0 && percent <= 100; err != nil || !inRange {
		return Amount{}, fmt.Errorf("%.60q is not a percentage from 0%% to 100%%", text)
	}
	if percent == 100 { // upstream's other way to turn a threshold off
		percent = 0
	}
	return Amount{Percent: percent}, nil
}

// shown is a setting as the kubelet's JSON has it, or nil where that leaves it out.
func shown(setting any) any {
	switch value := setting.(type) {
	case *time.Duration:
		return value.String()
	case *resource.Quantity:
		return new(value.DeepCopy()).String() // String caches its result, and settings are shared
	case *v1.ResourceList:
		return shownMap(*value, func(q resource.Quantity) string { return q.String() })
	case *map[Signal]Amount:
		return shownMap(*value, Amount.String)
	case *map[Signal]time.Duration:
		return shownMap(*value, time.Duration.String)
	case *[]string:
		if len(*value) == 0 {
			return nil
		}
	}
	return setting
}

func shownMap[K comparable, T any](values map[K]T, show func(T) string) any {
	if len(values) == 0 {
		return nil
	}
	texts := map[K]string{}
	for key, value := range values {
		texts[key] = show(value)
	}
	return texts
}
