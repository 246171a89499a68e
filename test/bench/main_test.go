// Package bench measures the real program on real containers.
package bench

import (
	"os"
	"testing"

	"github.com/coracle/coracle/test/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }
