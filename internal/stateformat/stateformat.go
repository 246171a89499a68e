// Package stateformat refuses stored state that a later release wrote.
package stateformat

import (
	"errors"
	"fmt"
)

// ErrNewer marks state that this program must neither read nor discard.
var ErrNewer = errors.New("use the newer Coracle that made it")

// Newer is the error for state whose format is above the highest that this program knows.
func Newer(what string, found, known int) error {
	return fmt.Errorf("%s has format %d, and this Coracle reads up to %d; %w", what, found, known, ErrNewer)
}
