// Package e2e tests the real program on real containers.
package e2e

import (
	"os"
	"testing"

	"github.com/coracle/coracle/test/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }
