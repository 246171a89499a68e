// Package untranslated keeps kubectl's packages from unpacking their
// translations while they load, unless the command is kubectl. That would cost
// every process 25 ms and 4 MiB.
//
// It imports so little that Go initializes it before them.
package untranslated

import (
	"os"
	"slices"

	"k8s.io/kubectl/pkg/util/i18n"
)

func init() {
	if !slices.Contains(os.Args, "kubectl") {
		_ = i18n.SetLoadTranslationsFunc(func() error { return nil }) // if it is too late, only time is lost
	}
}
