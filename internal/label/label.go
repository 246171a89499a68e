// Package label checks the labels and taints that a user gives a node before there is an API server to ask.
package label

import (
	"errors"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Check returns the first reason for which the API would refuse a label or a taint with this key and value.
func Check(key, value string) error {
	if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(problems) > 0 {
		return errors.New(problems[0])
	}
	return nil
}
