package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// TestCommandLine runs the scripts that need no cluster.
func TestCommandLine(t *testing.T) {
	t.Parallel()
	program, tar := rig.Program(t), testenv.NeedProgram(t, "tar")
	testscript.Run(t, testscript.Params{
		Dir: "testdata/cli",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", env.WorkDir)
			env.Setenv("TAR", tar)
			env.Setenv("CORACLE_HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("CORACLE_OFFLINE", "1")
			env.Setenv("KUBECONFIG", filepath.Join(env.WorkDir, "kubeconfig"))
			return os.Symlink(program, filepath.Join(env.WorkDir, "coracle"))
		},
	})
}
